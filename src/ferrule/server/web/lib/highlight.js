// Code with its colours, as elements.

import hljs from "../vendor/highlight/highlight.js";
import { h } from "./dom.js";

const LONGEST = 50_000;
// All the markup that highlight.js writes. It is read here, since the page parses no HTML.
const MARKUP = /<span class="([^"]*)">|(<\/span>)|([^<]+)/g;
const ESCAPES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

/** `language` is a name or a file's ending. Long code, or that of another language, stays plain. */
export function highlighted(code, language) {
  if (code.length > LONGEST || !hljs.getLanguage(language)) return code;
  const open = [{ children: [] }];
  for (const [, classes, closes, text] of hljs.highlight(code, { language }).value.matchAll(MARKUP))
    if (text) open.at(-1).children.push(text.replace(/&[^;]+;/g, (it) => ESCAPES[it]));
    else if (!closes) open.push({ classes, children: [] });
    else {
      const span = open.pop();
      open.at(-1).children.push(h("span", { class: span.classes }, span.children));
    }
  return open[0].children;
}

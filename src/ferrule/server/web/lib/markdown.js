// Markdown as elements, built from markdown-it's tokens. HTML stays text, and an image is only a
// link, since loading it would tell another host what the model chose to put in its address.

import MarkdownIt from "../vendor/markdown-it/markdown-it.js";
import { h } from "./dom.js";
import { highlighted } from "./highlight.js";
import { copyButton } from "./widgets.js";

const TASK = /^\[([ xX])\]\s+/;
const WEB_ADDRESS = /^(https?:\/\/|mailto:)/i;

const parser = new MarkdownIt({ html: false, linkify: true });
// `setup.py` and `a@b.sh` are not addresses.
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });

export const markdown = (text) => build(parser.parse(text, {}));

/** Tokens come in a flat list, where one opens an element and a later one closes it. */
function build(tokens) {
  const open = [{ children: [] }];
  for (const [index, token] of tokens.entries()) {
    if (token.nesting > 0) open.push({ token, children: [] });
    else if (token.nesting < 0) {
      const closed = open.pop();
      open.at(-1).children.push(container(closed.token, closed.children));
    } else {
      const startsItem = tokens[index - 2]?.type === "list_item_open" && token.type === "inline";
      open.at(-1).children.push(startsItem && takeTaskBox(token), leaf(token));
    }
  }
  return open[0].children;
}

function container(token, children) {
  if (token.hidden) return children;
  switch (token.type) {
    case "link_open":
      return link(token.attrGet("href"), children);
    case "heading_open":
      return h(`h${Math.min(Number(token.tag[1]) + 1, 6)}`, children);
    case "ordered_list_open":
      return h("ol", { start: token.attrGet("start") }, children);
    case "table_open":
      return h(".table", { tabindex: 0 }, h("table", children));
    case "th_open":
    case "td_open":
      return h(`${token.tag}.${token.attrGet("style")?.split(":")[1] ?? ""}`, children);
    default:
      return h(token.tag, children);
  }
}

function leaf(token) {
  switch (token.type) {
    case "inline":
      return build(token.children);
    case "code_inline":
      return h("code", token.content);
    case "fence":
    case "code_block":
      return code(token.content.replace(/\n$/, ""), token.info.trim().split(/\s/)[0]);
    case "image":
      return link(token.attrGet("src"), token.content || token.attrGet("src"));
    case "softbreak":
    case "hardbreak":
    case "hr":
      return h(token.tag);
    default:
      return token.content;
  }
}

/** Any other address, such as a file's, would lead nowhere or into this UI. */
function link(href, children) {
  if (!WEB_ADDRESS.test(href)) return h("span.path", { title: href }, children);
  return h("a", { href, title: href, target: "_blank", rel: "noopener noreferrer" }, children);
}

const code = (text, language) =>
  h(".code", h("pre.block", { tabindex: 0 }, highlighted(text, language)), copyButton(text));

function takeTaskBox({ content, children: [first] }) {
  const found = TASK.exec(content);
  if (!found || first.type !== "text") return null;
  first.content = first.content.replace(TASK, "");
  return h("input.task", { type: "checkbox", disabled: true, checked: found[1] !== " " });
}

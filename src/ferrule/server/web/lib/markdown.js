// The Markdown that models write, as elements. HTML stays text, and an image is only a link,
// since loading it would tell another host what the model chose to put in its address.

import { table } from "./blocks.js";
import { h } from "./dom.js";

const FENCE = /^\s*(`{3,}|~{3,})[^`]*$/;
const HEADING = /^(#{1,6})\s+(.*)/;
const RULE = /^ {0,3}(-{3,}|\*{3,}|_{3,})\s*$/;
const ITEM = /^(\s*)([-*+]|\d{1,9}[.)])\s+/;
const QUOTE = /^\s*> ?/;
const TABLE_RULE = /^[\s|:-]+$/;
const DEEPEST = 8;

// Each span's length is bounded, so that a reply full of unclosed marks costs little.
const INLINE = new RegExp(
  [
    /\\(?<escaped>[\\`*_[\]|#~])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,500}?)\k<ticks>/,
    /\*\*(?<strong>\S.{0,500}?)\*\*/,
    /~~(?<del>\S.{0,500}?)~~/,
    /(?<![\w*])(?<mark>[*_])(?<em>[^\s*_](?:[^*_\n]{0,500}[^\s*_])?)\k<mark>(?![\w*])/,
    /!?\[(?<label>[^\]\n]{1,300})\]\((?<href>https?:\/\/[^\s)]{1,2000})\)/,
    /(?<url>https?:\/\/[^\s<>)"]{0,2000}[^\s<>)".,;:!?*])/,
  ]
    .map((form) => form.source)
    .join("|"),
  "g",
);

export const markdown = (text) => parse(text.split(/\r?\n/), 0);

function parse(lines, depth) {
  if (depth > DEEPEST) return [h("p", lines.join("\n"))];
  const nodes = [];
  let at = 0;
  const take = (goesOn) => {
    const start = at++;
    while (at < lines.length && goesOn(lines[at])) at++;
    return lines.slice(start, at);
  };
  const startsTable = () =>
    lines[at].includes("|") && lines[at + 1]?.includes("|") && TABLE_RULE.test(lines[at + 1]);
  const startsBlock = (line) => [FENCE, HEADING, RULE, ITEM, QUOTE].some((it) => it.test(line));

  while (at < lines.length) {
    const line = lines[at];
    let found;
    if (!line.trim()) {
      at++;
    } else if ((found = FENCE.exec(line))) {
      const closes = (next) => next.trim().startsWith(found[1]) && /^[\s`~]+$/.test(next);
      nodes.push(
        h(
          "pre.block",
          { tabindex: 0 },
          take((next) => !closes(next))
            .slice(1)
            .join("\n"),
        ),
      );
      at++;
    } else if ((found = HEADING.exec(line))) {
      nodes.push(h(`h${Math.min(found[1].length + 1, 6)}`, inline(found[2])));
      at++;
    } else if (RULE.test(line)) {
      nodes.push(h("hr"));
      at++;
    } else if (QUOTE.test(line)) {
      const quoted = take((next) => QUOTE.test(next)).map((it) => it.replace(QUOTE, ""));
      nodes.push(h("blockquote", parse(quoted, depth + 1)));
    } else if (ITEM.test(line)) {
      const numbered = (it) => /\d/.test(ITEM.exec(it)[2]);
      const sibling = (next) => ITEM.test(next) && numbered(next) === numbered(line);
      nodes.push(
        list(
          take((next) => sibling(next) || !/^\S/.test(next)),
          depth,
        ),
      );
    } else if (startsTable()) {
      const [head, , ...rows] = take((next) => next.includes("|")).map(cells);
      nodes.push(table(head, rows));
    } else {
      const paragraph = take((next) => next.trim() && !startsBlock(next) && !startsTable());
      nodes.push(h("p", inline(paragraph.join("\n"))));
    }
  }
  return nodes;
}

function list(lines, depth) {
  const [opening, indent, marker] = ITEM.exec(lines[0]);
  const items = [];
  for (const line of lines) {
    const found = ITEM.exec(line);
    if (found && found[1].length <= indent.length) items.push([line.slice(found[0].length)]);
    else items.at(-1).push(line.slice(Math.min(opening.length, line.search(/\S|$/))));
  }
  const children = items.map((item) => h("li", parse(item, depth + 1)));
  return /\d/.test(marker) ? h("ol", { start: parseInt(marker) }, children) : h("ul", children);
}

const cells = (line) =>
  line
    .trim()
    .replace(/^\||\|$/g, "")
    .split(/(?<!\\)\|/)
    .map((cell) => inline(cell.trim()));

function inline(text) {
  const nodes = [];
  let end = 0;
  for (const found of text.matchAll(INLINE)) {
    nodes.push(text.slice(end, found.index), span(found.groups));
    end = found.index + found[0].length;
  }
  return [...nodes, text.slice(end)];
}

function span({ escaped, code, strong, del, em, label, href, url }) {
  if (escaped) return escaped;
  if (code) return h("code", code);
  if (strong) return h("strong", inline(strong));
  if (del) return h("del", inline(del));
  if (em) return h("em", inline(em));
  const link = { href: href ?? url, title: href, target: "_blank", rel: "noopener noreferrer" };
  return h("a", link, label ?? url);
}

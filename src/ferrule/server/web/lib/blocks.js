// The generic blocks that sessions and the catalog show. Nothing here knows any tool.

import { h } from "./dom.js";

const MARKS = { todo: "○", in_progress: "◐", blocked: "!", done: "✓", cancelled: "–" };

const KINDS = {
  text: ({ text }) => h("pre.block", { tabindex: 0 }, text),
  diff,
  table: ({ columns, rows }) => table(columns, rows),
  checklist: ({ items }) => h("ul.checklist", items.map(checkItem)),
  image: ({ media_type, data }) =>
    h("img.picture", { src: `data:${media_type};base64,${data}`, alt: "An image" }),
};

export const blocks = (list = []) => list.map((block) => KINDS[block.type]?.(block));

export function table(columns, rows) {
  const head = h(
    "thead",
    h(
      "tr",
      columns.map((name) => h("th", name)),
    ),
  );
  const body = h(
    "tbody",
    rows.map((row) =>
      h(
        "tr",
        row.map((cell) => h("td", cell)),
      ),
    ),
  );
  return h(".table", { tabindex: 0 }, h("table", head, body));
}

function checkItem({ text, status }) {
  const mark = h("span", { role: "img", "aria-label": status.replace("_", " ") }, MARKS[status]);
  return h(`li.${status}`, mark, h("span", text));
}

function diff({ path, diff }) {
  const lines = diff.split("\n");
  const tally = (sign) => `${sign}${lines.filter((line) => line[0] === sign).length}`;
  const kinds = { "+": "added", "-": "removed", "@": "hunk" };
  return h(
    "figure.diff",
    h("figcaption", h("span", path), h("span.plus", tally("+")), h("span.minus", tally("-"))),
    h(
      "pre",
      { tabindex: 0 },
      lines.map((line) => h(`span.${kinds[line[0]] ?? ""}`, line || " ")),
    ),
  );
}

// The generic blocks that sessions and the catalog show. Nothing here knows any tool.

import { h } from "./dom.js";
import { highlighted } from "./highlight.js";

const MARKS = { todo: "○", in_progress: "◐", blocked: "!", done: "✓", cancelled: "–" };

const MOST_HIGHLIGHTED = 1000;

const KINDS = {
  text: ({ text, language }) => h("pre.block", { tabindex: 0 }, highlighted(text, language)),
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
  const language = lines.length <= MOST_HIGHLIGHTED && path.split(/[./]/).at(-1);
  let [old, fresh] = [0, 0];
  function row(line) {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (hunk) [old, fresh] = [Number(hunk[1]), Number(hunk[2])];
    if (hunk) return h("span.hunk", line);
    const [kind, number] =
      line[0] === "-" ? ["removed", old] : [line[0] === "+" ? "added" : "", fresh];
    if (kind !== "added") old++;
    if (kind !== "removed") fresh++;
    return h(
      `span.${kind}`,
      { "data-line": number },
      line[0] ?? " ",
      highlighted(line.slice(1), language),
    );
  }
  return h(
    "figure.diff",
    h("figcaption", h("span", path), h("span.plus", tally("+")), h("span.minus", tally("-"))),
    h("pre", { tabindex: 0 }, diff && lines.map(row)),
  );
}

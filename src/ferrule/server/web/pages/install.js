import { fill, h } from "../lib/dom.js";
import { field, form, page, textInput } from "../lib/widgets.js";
import { marketplaceSearch } from "./marketplace.js";
import { review } from "./review.js";
import { SOURCES } from "./sources.js";

export function installPage({ project }) {
  const findings = h(".stack.findings");
  // Findings are of what was typed then, so they go as soon as that changes.
  const entry = h("section.card", { "aria-label": "Source", oninput: () => fill(findings) });
  const check = (makeDescriptor) => review(findings, project, makeDescriptor);
  const kinds = [...Object.values(SOURCES), { title: "Marketplace", about: "Search by name" }];

  function pick(kind) {
    fill(findings);
    fill(entry, kind.fields ? sourceForm(kind, check) : marketplaceSearch(check));
  }

  const choice = (kind, index) =>
    h(
      "label.source",
      h("input", {
        type: "radio",
        name: "source",
        checked: index === 0,
        onchange: () => pick(kind),
      }),
      h("strong", kind.title),
      h("small", kind.about),
    );
  pick(kinds[0]);
  const sources = h(
    ".sources",
    { role: "radiogroup", "aria-label": "Kind of source" },
    kinds.map(choice),
  );
  return page(
    "Install capability",
    "Check a source first. Nothing is installed or run until you say so.",
    null,
    sources,
    entry,
    findings,
  );
}

function sourceForm(kind, check) {
  const controls = {};
  const fields = kind.fields.map(({ name, label, hint, ...attributes }) => {
    controls[name] = attributes.rows
      ? h("textarea", { spellcheck: "false", ...attributes })
      : textInput(attributes);
    return field(label, controls[name], hint);
  });
  const values = () =>
    Object.fromEntries(
      Object.entries(controls)
        .map(([name, it]) => [name, it.value.trim()])
        .filter(([, text]) => text),
    );

  function descriptor() {
    const { id, ...rest } = values();
    return { id, source: kind.source(rest) };
  }

  return form("Check source", () => check(descriptor), fields);
}

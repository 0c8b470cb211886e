import { fill, h } from "../lib/dom.js";
import { followFields } from "../lib/drafts.js";
import { field, form, page, textInput } from "../lib/widgets.js";
import { marketplacePane } from "./marketplace.js";
import { Review } from "./review.js";
import { filledIn, SOURCES } from "./sources.js";

const LEAD = "Check a source first. Nothing is installed or run until you say so.";

/** What was typed, by kind of source. It may hold keys, so it is never put into storage. */
const typed = new Map();

export function installPage({ project, signal }) {
  const reviews = h(".stack.findings");
  const entry = h("section.card", { "aria-label": "Source", oninput: dropFindings });
  const kinds = [...Object.values(SOURCES), { title: "Marketplace", about: "Search or browse" }];
  // Each is made once, so that what was typed in it is still there on the way back.
  const panes = new Map();
  let review;

  // Findings are of what was typed then, so they go as soon as that changes. An install stays.
  function dropFindings() {
    if (!review?.installs) review?.drop();
  }

  function check(describe) {
    dropFindings();
    if (review) review.element.ariaLabel = "Earlier install";
    review = new Review(project, signal);
    reviews.prepend(review.element);
    return review.check(describe);
  }

  function pick(kind) {
    dropFindings();
    if (!panes.has(kind))
      panes.set(kind, kind.fields ? sourceForm(kind, check) : marketplacePane(check, signal));
    fill(entry, panes.get(kind));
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
  const group = { role: "radiogroup", "aria-label": "Kind of source" };
  const sources = h(".sources", group, kinds.map(choice));
  return page("Install capability", LEAD, null, sources, entry, reviews);
}

function sourceForm(kind, check) {
  const controls = new Map();
  const whole = h("input", { type: "checkbox" });
  const fields = kind.fields.map(({ name, label, hint, ...attributes }) => {
    const control = attributes.rows
      ? h("textarea", { spellcheck: "false", ...attributes })
      : textInput(attributes);
    controls.set(name, control);
    return field(attributes.required ? label : `${label} (optional)`, control, hint);
  });

  function submit() {
    const values = {};
    for (const { name, label, required } of kind.fields) {
      const control = controls.get(name);
      if (required || control.value.trim()) values[name] = filledIn(control, label);
    }
    const { id, ...rest } = values;
    const descriptor = { id, source: kind.source(rest), ...(whole.checked && { kind: "plugin" }) };
    return check(() => descriptor);
  }

  const asPlugin = h("label.check", whole, "As one plugin, which keeps files that skills share");
  const element = form("Check source", submit, fields, kind.hasSkills && asPlugin);
  followFields(element, typed.get(kind), (values) => typed.set(kind, values));
  return element;
}

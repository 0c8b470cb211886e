// A question: exactly what will run or change, and its answers. They take a click, or Tab and
// then a key.

import { blocks } from "../lib/blocks.js";
import { h } from "../lib/dom.js";
import { attempt, field, textInput } from "../lib/widgets.js";

const YES_NO = [
  { key: "y", label: "Yes" },
  { key: "n", label: "No" },
];
// A letter answers only if no key follows it for this long. Otherwise it began a word.
const ALONE_MS = 400;
const KINDS = {
  permission: "Permission",
  trust: "Workspace trust",
  approval: "Approval",
  elicitation: "A server asks",
  install: "Install",
};

export const choicesOf = (question) => question.choices ?? YES_NO;

/** `typed` gets text that was no answer, and moves the focus away. */
export function questionCard({ question_id, question }, { send, typed }) {
  let hasKeys = false;
  let picked = "";
  let timer;
  const report = h(".report");
  const reason = textInput({ placeholder: "If no, say why (optional)", "aria-label": "Reason" });
  const inputs = Object.entries(question.form?.properties ?? {}).map(([name, schema]) =>
    formInput(name, schema, question.form.required?.includes(name)),
  );

  function answer(choice) {
    const operation = { type: "answer", question_id, choice };
    if (choice === "n") operation.text = reason.value;
    else if (!card.reportValidity()) return;
    else if (question.form) operation.values = Object.fromEntries(inputs.map((it) => it.entry()));
    attempt(card, report, () => send(operation));
  }

  function pick(key) {
    clearTimeout(timer);
    picked = key;
    for (const it of card.querySelectorAll("[data-key]"))
      it.classList.toggle("picked", it.dataset.key === key);
    if (key) timer = setTimeout(confirmPick, ALONE_MS);
  }

  function confirmPick() {
    const key = picked;
    pick("");
    answer(key);
  }

  function onkeydown(event) {
    const { key, target } = event;
    if (key === "Shift" || event.isComposing) return;
    if (target === reason && key === "Enter") return answer("n");
    if (target.matches("input, select")) return;
    const text = picked + key;
    const isText = [...key].length === 1 && !(event.ctrlKey || event.metaKey);
    if (picked && key === "Enter") confirmPick();
    else if (!isText || (text === " " && target.matches("button"))) return pick("");
    else if (hasKeys && choicesOf(question).some((it) => it.key === text)) pick(text);
    else {
      pick("");
      typed(text);
    }
    event.preventDefault();
  }

  const choice = ({ key, label }, index) =>
    h(
      `button.button.${index ? "" : "primary"}`,
      // The second half of a double click would land on the next question.
      { type: "button", "data-key": key, onclick: ({ detail }) => detail > 1 || answer(key) },
      h("span", label),
      h("kbd", { "aria-hidden": "true" }, key),
    );
  const card = h(
    "form.question",
    {
      tabindex: -1,
      "aria-label": "Question",
      onkeydown,
      onfocusout: ({ relatedTarget }) => (hasKeys &&= card.contains(relatedTarget)),
      onsubmit: (event) => event.preventDefault(),
    },
    h("header", h("small", KINDS[question.kind]), h("h2", question.title)),
    blocks(question.blocks),
    inputs.map((it) => it.element),
    report,
    h(".actions", choicesOf(question).map(choice), question.kind === "permission" && reason),
  );
  card.takeKeys = () => {
    (card.querySelector(".field :is(input, select)") ?? card).focus();
    hasKeys = true;
  };
  return card;
}

function formInput(name, schema, required) {
  const [control, read] = controlFor(schema, required);
  return {
    element: field(schema.title ?? name, control, schema.description),
    entry: () => [name, read()],
  };
}

function controlFor(schema, required) {
  const multiple = schema.type === "array";
  const options = optionsOf(multiple ? (schema.items ?? {}) : schema);
  const preset = [schema.default].flat();
  if (options && multiple) {
    const boxes = options.map(([value]) =>
      h("input", { type: "checkbox", checked: preset.includes(value) }),
    );
    const group = h(
      ".options",
      { role: "group" },
      options.map(([, title], index) => h("label.check", boxes[index], title)),
    );
    return [
      group,
      () => options.filter((_, index) => boxes[index].checked).map(([value]) => value),
    ];
  }
  if (options) {
    const select = h(
      "select",
      { required },
      h("option", { value: "" }, "Choose…"),
      options.map(([value, title], index) =>
        h("option", { value: index, selected: preset.includes(value) }, title),
      ),
    );
    return [select, () => options[select.value]?.[0]];
  }
  if (schema.type === "boolean") {
    const box = h("input", { type: "checkbox", checked: schema.default === true });
    return [box, () => box.checked];
  }
  const numeric = schema.type === "number" || schema.type === "integer";
  const input = textInput({
    required,
    value: schema.default,
    type: numeric
      ? "number"
      : ({ email: "email", uri: "url", date: "date" }[schema.format] ?? "text"),
    step: schema.type === "number" && "any",
    min: schema.minimum,
    max: schema.maximum,
    minlength: schema.minLength,
    maxlength: schema.maxLength,
  });
  return [
    input,
    () => (input.value === "" ? undefined : numeric ? input.valueAsNumber : input.value),
  ];
}

function optionsOf(schema) {
  const titled = (schema.oneOf ?? schema.anyOf)?.map((it) => [it.const, it.title ?? it.const]);
  return titled ?? schema.enum?.map((value, index) => [value, schema.enumNames?.[index] ?? value]);
}

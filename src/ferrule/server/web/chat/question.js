// A question: exactly what will run or change, and its answers. They take a click, or Tab and
// then a key.

import { blocks } from "../lib/blocks.js";
import { h } from "../lib/dom.js";
import { markdown } from "../lib/markdown.js";
import { attempt, textInput } from "../lib/widgets.js";
import { formInput } from "./form.js";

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
  choice: "Your choice",
  plan: "Plan",
  key: "Key",
};
/** Where a no can come with the user's own words, which the model gets. */
const OWN_WORDS = {
  permission: { "aria-label": "Reason", placeholder: "If no, say why (optional)" },
  choice: { "aria-label": "Your own answer", placeholder: "Or answer in your own words" },
  plan: { "aria-label": "What to change", placeholder: "Or say what to change" },
};

export const choicesOf = (question) => question.choices ?? YES_NO;

/** `typed` gets text that was no answer, and moves the focus away. */
export function questionCard(question_id, question, { send, typed }) {
  let hasKeys = false;
  let picked = "";
  let timer;
  let sent = {};
  const report = h(".report");
  const reason = textInput(OWN_WORDS[question.kind]);
  const takesWords =
    question.kind === "permission" ||
    (OWN_WORDS[question.kind] && !question.form && !question.user_only);
  const isPlan = question.kind === "plan";
  const inputs = Object.entries(question.form?.properties ?? {}).map(([name, schema]) =>
    formInput(name, schema, question.form.required?.includes(name)),
  );

  function answer(choice) {
    const operation = { type: "answer", question_id, choice };
    if (choice === "n") operation.text = reason.value;
    else if (!card.reportValidity()) return;
    else if (question.form) operation.values = Object.fromEntries(inputs.map((it) => it.entry()));
    sent = operation;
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
    if (target.matches("input, select, textarea")) return;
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
      `button.button.${index || question.kind === "choice" ? "" : "primary"}`,
      // The second half of a double click would land on the next question.
      { type: "button", "data-key": key, onclick: ({ detail }) => detail > 1 || answer(key) },
      h("span", label),
      h("kbd", { "aria-hidden": "true" }, key),
    );
  const card = h(
    `form.question.${question.kind}`,
    {
      tabindex: -1,
      "aria-label": "Question",
      onkeydown,
      onfocusout: ({ relatedTarget }) => (hasKeys &&= card.contains(relatedTarget)),
      onsubmit: (event) => event.preventDefault(),
    },
    h("header", h("small", KINDS[question.kind]), h("h2", question.title)),
    isPlan
      ? question.blocks?.map(({ text }) => h(".prose", markdown(text)))
      : blocks(question.blocks),
    inputs.map((it) => it.element),
    report,
    h(".actions", choicesOf(question).map(choice), takesWords && reason),
  );
  card.takeKeys = () => {
    (card.querySelector(".field :is(input, select, textarea)") ?? card).focus();
    hasKeys = true;
  };
  /** Words that no answer carried go to the editor. */
  card.handBackWords = () => {
    const area = card.querySelector("textarea");
    const edited = !sent.values && area?.value !== area?.defaultValue && area.value;
    const words = edited || (!sent.text && reason.value);
    if (words) typed(words);
  };
  return card;
}

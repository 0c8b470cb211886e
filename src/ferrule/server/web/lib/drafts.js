// What was typed and not yet sent or saved. It lasts as long as the tab.

const PREFIX = "ferrule.draft.";

export function readDraft(key) {
  try {
    return JSON.parse(sessionStorage.getItem(PREFIX + key));
  } catch {
    return null;
  }
}

export const dropDraft = (key) => sessionStorage.removeItem(PREFIX + key);

/** False if it is too large for the browser's storage. */
export function keepDraft(key, value) {
  dropDraft(key);
  try {
    sessionStorage.setItem(PREFIX + key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

/** Puts `values` into a form's fields, by label, and gives `keep` all of them after each edit. */
export function followFields(form, values, keep) {
  const fields = [...form.querySelectorAll(".field :is(input, textarea, select)")];
  const labelOf = (it) => it.parentNode.querySelector("label").textContent;
  for (const it of fields) it.value = values?.[labelOf(it)] ?? it.value;
  form.addEventListener("input", () =>
    keep(Object.fromEntries(fields.map((it) => [labelOf(it), it.value]))),
  );
}

// The pieces that every page is made of.

import { daemon } from "./api.js";
import { fill, h, icon } from "./dom.js";

/** Ferrule's messages put commands in backticks. */
export const withCode = (text) =>
  text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const badge = (text, tone = "") => h(`span.badge.${tone}`, text);
export const spinner = () => h("span.spinner", { "aria-hidden": "true" });
export const loading = (text = "Loading…") => h("p.loading", { role: "status" }, spinner(), text);

// The second half of a double click must not land on a button that has moved under the pointer.
let clicked;
function ignoreStrayClick(event) {
  const control = event.target.closest("button");
  if (event.detail <= 1) clicked = control;
  else if (control && control !== clicked) {
    event.preventDefault();
    event.stopPropagation();
  }
}
document.addEventListener("click", ignoreStrayClick, { capture: true });

export const button = (label, onclick, look = "") =>
  h(`button.button.${look}`, { type: "button", onclick }, label);

export const iconButton = (picture, label, onclick) =>
  h(
    "button.button.quiet.square",
    { type: "button", "aria-label": label, title: label, onclick },
    icon(picture),
  );

export function copyButton(text, label = "Copy") {
  async function copy({ currentTarget: control }) {
    await navigator.clipboard.writeText(text);
    fill(control, icon("check"));
    setTimeout(() => fill(control, icon("copy")), 1500);
  }
  return h("span.copy", iconButton("copy", label, copy));
}

export const callout = (tone, text, ...more) =>
  h(
    `.callout.${tone}`,
    { role: tone === "error" && "alert" },
    ["warning", "error"].includes(tone) && icon("alert"),
    h("p", withCode(text)),
    more,
  );

/** A failure. If the daemon was away, it goes when that is back. */
export function errorCallout(error, ...more) {
  const element = callout("error", error.message, ...more);
  if (error.status === 0) daemon.addEventListener("back", () => element.remove(), { once: true });
  return element;
}

export const empty = (picture, title, text, ...more) =>
  h(".empty", icon(picture), h("h2", title), h("p", withCode(text)), more);

export const page = (title, lead, action, ...content) =>
  h(".page", h("header.page-head", h("div", h("h1", title), h("p", lead)), action), content);

export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.map(([name, value]) => value && [h("dt", name), h("dd", value)]),
  );

let fields = 0;

export function field(label, control, hint) {
  control.id = `field-${++fields}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  const help = hint && h("small", { id: `${control.id}-hint` }, withCode(hint));
  return h(".field", h("label", { for: control.id }, label), control, help);
}

export const textInput = (attributes) =>
  h("input", {
    type: "text",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: "false",
    ...attributes,
  });

/**
 * Fills `place` with what `make` gives, showing the wait, or the error and a way to try again.
 * If the daemon was away, it tries again by itself.
 */
export async function load(place, make, waiting) {
  const mine = fill(place, loading(waiting)).firstChild;
  const again = () => load(place, make, waiting);
  const content = await make().catch((error) => {
    const failure = callout("error", error.message, button("Try again", again));
    if (error.status === 0)
      daemon.addEventListener("back", () => failure.isConnected && again(), { once: true });
    return failure;
  });
  if (place.firstChild === mine) fill(place, content);
}

/** Runs a control's action once at a time, and shows its failure in `report`. */
export async function attempt(control, report, action) {
  if (control.ariaBusy === "true") return;
  control.ariaBusy = "true";
  fill(report);
  try {
    await action();
  } catch (error) {
    fill(report, errorCallout(error));
  } finally {
    control.ariaBusy = null;
  }
}

/** A form that stays on the page. `action` is tried with `attempt`. */
export function form(label, action, ...content) {
  const [submit, report] = [h("button.button.primary", label), h(".report")];
  const onsubmit = (event) => {
    event.preventDefault();
    // To the browser, spaces fill a required field.
    const blank = [...event.currentTarget.elements].find((it) => it.required && !it.value.trim());
    if (!blank) return attempt(submit, report, action);
    fill(report, callout("error", `Fill in ${blank.labels[0]?.textContent ?? "each field"}.`));
    blank.focus();
  };
  return h("form.form", { onsubmit }, content, report, h(".actions", submit));
}

/** Opens a dialog, and gives it. It closes when the address changes, and hands the focus back. */
export function modal(title, ...content) {
  const close = () => dialog.close();
  const onclose = () => {
    dialog.remove();
    removeEventListener("hashchange", close);
  };
  const dialog = h("dialog", { onclose, "aria-label": title }, h("h2", title), content);
  addEventListener("hashchange", close);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** A wide dialog for looking at things, with a button that closes it. */
export function sheet(title, ...content) {
  const dialog = modal(
    title,
    content,
    iconButton("close", "Close", () => dialog.close()),
  );
  dialog.classList.add("sheet");
  return dialog;
}

/** Asks for one line. `action(text)` is tried with `attempt`, and the dialog closes if it works. */
export function askFor(title, { label, hint, submit, ...attributes }, action) {
  const input = textInput({ required: true, ...attributes });
  const act = () => Promise.resolve(action(input.value.trim())).then(() => dialog.close());
  const content = form(submit, act, field(label, input, hint));
  content.querySelector(".actions").prepend(button("Not now", () => dialog.close()));
  const dialog = modal(title, content);
  input.select();
}

/** Resolves to whether the user agreed. */
export function confirm(title, label, ...content) {
  const decline = button("Not now", () => dialog.close());
  const agree = button(label, () => dialog.close("yes"), "primary");
  const dialog = modal(title, content, h(".actions", decline, agree));
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes")),
  );
}

/** As a container's `onkeydown`: Up and Down move the focus among what `selector` finds in it. */
export const arrowsAmong = (selector) => (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  const all = [...event.currentTarget.querySelectorAll(selector)];
  all.at((all.indexOf(document.activeElement) + step) % all.length)?.focus();
  event.preventDefault();
};

/** As `onkeydown` of a `select` that acts at once. A closed one would act at each press. */
export function openOnArrows(event) {
  if (!event.key.startsWith("Arrow") || event.target !== event.currentTarget) return;
  event.preventDefault();
  event.target.showPicker();
}

export function progress({ label, done, total }) {
  const bar = total ? h("progress", { value: done ?? 0, max: total }) : null;
  return h("p.loading", { role: "status" }, spinner(), h("span", label), bar);
}

export function ago(seconds) {
  const passed = Date.now() / 1000 - seconds;
  const units = [
    ["d", 86400],
    ["h", 3600],
    ["m", 60],
  ];
  const [unit, size] = units.find(([, size]) => passed >= size) ?? [];
  return unit ? `${Math.floor(passed / size)}${unit}` : "now";
}

/** An ISO time, as it reads in a time zone. */
export function moment(text, timeZone) {
  if (!text) return null;
  try {
    const time = new Date(text);
    const year = time.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
    const style = { year, month: "short", day: "numeric", hour: "numeric", minute: "2-digit" };
    return time.toLocaleString(undefined, { ...style, timeZone });
  } catch {
    return text; // The daemon knows a zone that the browser does not.
  }
}

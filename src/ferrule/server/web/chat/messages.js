export const partsOf = (message, type) => message.parts.filter((part) => part.type === type);

export const textOf = (message, type) =>
  partsOf(message, type)
    .map((part) => part.text)
    .join("");

/** A message's text without the marks that are there for the model. The page has its own. */
export function wordsOf(message) {
  const text = textOf(message, "text");
  if (message.source === "user") return text;
  return text.replace(/^\[[\w ]+, not typed by the user\]\n|\n\n\[(interrupted|broken off)\]$/, "");
}

/** The `ref` of a command that a control sent. The control itself shows the outcome. */
export const UNSHOWN = "key";

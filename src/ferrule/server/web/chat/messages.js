export const partsOf = (message, type) => message.parts.filter((part) => part.type === type);

export const textOf = (message, type) =>
  partsOf(message, type)
    .map((part) => part.text)
    .join("");

/** The `ref` of a command that a control sent. The control itself shows the outcome. */
export const UNSHOWN = "key";

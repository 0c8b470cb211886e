import { accepts, keepToken, tokenFault } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { callout, empty, field, form, textInput } from "../lib/widgets.js";

export function signInPage(signedIn) {
  const input = textInput({ type: "password", required: true });
  async function signIn() {
    const token = input.value.trim().split("token=").at(-1);
    if (!(await accepts(token))) throw new Error("The daemon did not accept that token.");
    keepToken(token);
    signedIn();
  }
  const help =
    "Open the address that `ferrule serve` printed, or paste it here. `ferrule serve --url` prints it again.";
  return h(
    ".card",
    empty("key", "This page needs the daemon's token", help),
    tokenFault && callout("warning", tokenFault),
    form("Sign in", signIn, field("Address or token", input)),
  );
}

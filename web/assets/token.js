// The deployment's token. It is asked for when a change needs it, and kept only as long as the page.

import { byId, setText } from "./dom.js";

let token = "";

/**
 * Not in Authorization, which a proxy in front may need for a password of its own.
 * @returns {HeadersInit}
 */
export const authorization = () => (token ? { "Halfopen-Token": token } : {});

/**
 * @param {number} tries how many were typed for this change, and refused
 * @returns {Promise<boolean>} whether one was given
 */
export async function askForToken(tries) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("token-dialog"));
  const input = /** @type {HTMLInputElement} */ (byId("token"));
  setText("token-error", tries ? `That was not this deployment's token${tries > 1 ? ` either (${tries} tried)` : ""}.` : "");
  input.value = dialog.returnValue = "";
  dialog.showModal();
  await new Promise((closed) => dialog.addEventListener("close", closed, { once: true }));
  token = dialog.returnValue === "use" ? input.value.trim() : "";
  return token !== "";
}

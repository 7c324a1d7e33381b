// The dialog that asks for an API key.

import { storedKey, storeKey } from "./api.js";

const dialog = document.getElementById("key-dialog");
const input = document.getElementById("key");

dialog.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  storeKey(input.value.trim());
  dialog.close("given");
});
document.getElementById("key-close").addEventListener("click", () => dialog.close());

let answer = null;

/** Resolves to whether a key was given. Requests refused together share one dialog. */
export function askForKey(reason) {
  answer ??= new Promise((resolve) => {
    document.getElementById("key-reason").textContent = reason;
    input.value = storedKey();
    dialog.returnValue = "";
    dialog.onclose = () => {
      answer = null;
      resolve(dialog.returnValue === "given");
    };
    dialog.showModal();
    input.select();
  });
  return answer;
}

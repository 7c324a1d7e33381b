// A form with its buttons, its progress, its errors and its result.

import { attempt } from "../actions.js";
import { h, show } from "../dom.js";

/** By the second click of a double click, the first may have been answered, or led to another page. */
const ignoreSecondClick = (event) => event.detail > 1 && event.preventDefault();

/** Open the options that a refusal names. Only one whose own value is at fault is marked. */
export function pointAtFields(form, { message, code }) {
  const named = [...message.matchAll(/`(\w+)[^`]*`/g)]
    .map(([, name]) => form.elements.namedItem(name))
    .filter((element) => element && !element.closest("[hidden]"));
  const atFault = named.filter(({ name }) => new RegExp(`(^|; |Parameter )\`${name}[\`.]`).test(message));
  for (const element of named) element.closest("details")?.setAttribute("open", "");
  for (const element of atFault) element.ariaInvalid = "true";
  const first = atFault[0] ?? (code === "ambiguous" ? named[0] : null);
  first?.focus();
  first?.scrollIntoView({ block: "center" });
}

/**
 * `actions` has a function for each button, by its name. It is given a listener for an upload's
 * progress. What it returns stands below the form until something is edited, or `forget()` is called.
 */
export function actionForm(fields, actions) {
  const status = h("div", { class: "status" });
  const result = h("div", { "aria-live": "polite" });
  let edits = 0;

  function forget() {
    edits += 1;
    show(result);
  }

  /** An error is about the files that were sent, and says nothing of others. */
  function onchange({ target }) {
    if (target.type !== "file") return;
    show(status);
    for (const element of form.elements) element.ariaInvalid = null;
  }

  function progress(share) {
    const bar = h("progress", { max: 1, value: share < 1 && share, "aria-label": "Upload" });
    show(status, h("p", { class: "about" }, share < 1 ? "Sending…" : "Reading…", bar));
  }

  async function submit(button) {
    forget();
    const asked = edits;
    for (const element of form.elements) element.ariaInvalid = null;
    try {
      const content = await actions[button.textContent](progress);
      show(status);
      if (edits === asked) show(result, content).firstElementChild?.scrollIntoView({ block: "nearest" });
    } catch (error) {
      pointAtFields(form, error);
      throw error;
    }
  }

  const buttons = Object.keys(actions).map((name, i) => h("button", { class: i === 0 && "primary", onclick: ignoreSecondClick }, name));
  const form = h("form", { onsubmit: attempt(status, submit), oninput: forget, onchange }, fields, status, h("div", { class: "actions" }, buttons));
  return Object.assign(h("div", {}, form, result), { forget });
}

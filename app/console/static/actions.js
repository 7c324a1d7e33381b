// Running what a button does, and saying how it ended, even after its page was left.

import { call } from "./api.js";
import { h, show } from "./dom.js";
import { quoted } from "./format.js";
import { failure, prose } from "./widgets.js";

/** A message that stays in view on every page, until it is dismissed or its link is followed. */
export function announce(kind, ...content) {
  const dismiss = (event) => event.target.matches("a, button") && notice.remove();
  const notice = h("div", { class: `notice ${kind}`, role: "alert", onclick: dismiss }, h("p", {}, content), h("button", {}, "Dismiss"));
  document.getElementById("notices").append(notice);
}

/** Follow `link` if the user is still on the page of `element`, and else offer it. */
export function leadTo(element, link, news) {
  if (!element.isConnected) return announce("succeeded", news, " ", link);
  // This page stays in view until the next has loaded, and must not be sent again meanwhile.
  element.closest("main").inert = true;
  location.hash = link.hash;
}

/** A listener that runs `work` once at a time, and shows in `status` why it failed. */
export function attempt(status, work) {
  let busy = false;
  return async (event) => {
    event.preventDefault();
    if (busy) return;
    const control = event.submitter ?? event.currentTarget;
    const page = location.hash;
    busy = true;
    control.ariaDisabled = "true";
    show(status);
    try {
      await work(control);
    } catch (error) {
      show(status, failure(error)).scrollIntoView({ block: "nearest" });
      if (!status.isConnected) {
        announce("failed", `${quoted(control.textContent)} failed. `, prose(error.message), " ", h("a", { href: page }, "Go back"));
      }
    } finally {
      busy = false;
      control.ariaDisabled = null;
    }
  };
}

export const actionButton = (name, status, work, attributes = {}) =>
  h("button", { type: "button", onclick: attempt(status, work), ...attributes }, name);

export function deleteButton(status, question, path, thenShow) {
  const remove = async () => {
    if (!confirm(question)) return;
    await call("DELETE", path);
    if (status.isConnected) location.replace(thenShow);
  };
  return actionButton("Delete", status, remove, { class: "danger" });
}

export const pause = (seconds) => new Promise((resume) => setTimeout(resume, 1000 * seconds));

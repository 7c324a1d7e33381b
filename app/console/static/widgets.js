// The pieces that pages are made of.

import { call } from "./api.js";
import { h, show } from "./dom.js";

export const title = (name, about, ...actions) =>
  h(
    "div",
    { class: "title" },
    h("div", {}, h("h1", {}, name), about && h("p", { class: "about" }, about)),
    h("div", { class: "actions" }, actions),
  );

export const card = (name, about, ...content) =>
  h(
    "section",
    { class: "card", "aria-label": name },
    h("h2", {}, name),
    about && h("p", { class: "about" }, prose(about)),
    content,
  );

export const more = (name, ...content) => h("details", {}, h("summary", {}, name), content);
export const badge = (name, kind = name) => h("span", { class: `badge ${kind}` }, name);
export const link = (section, id, name) => h("a", { href: `#/${section}/${encodeURIComponent(id)}` }, name ?? id);

/** The service's messages put the names of options between backticks. */
export const prose = (message) => message.split(/`([^`]+)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part));

export const failure = (error) => h("p", { class: "notice failed", role: "alert" }, prose(error.message));

export function warnings(messages = []) {
  const notices = messages.map((message) => h("p", { class: "notice" }, prose(message)));
  return notices.length > 3 ? [notices.slice(0, 2), more(`${notices.length - 2} more warnings`, notices.slice(2))] : notices;
}

export const facts = (entries) =>
  h(
    "dl",
    { class: "facts" },
    entries.filter(([, value]) => value != null).map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

export const tile = (name, value, ...below) =>
  h("div", { class: "tile" }, h("span", {}, name), h("strong", {}, value), h("small", {}, below));

/** A listener that runs `work` once at a time, and shows in `outcome` why it failed. */
export function attempt(outcome, work) {
  let busy = false;
  return async (event) => {
    event.preventDefault();
    if (busy) return;
    const control = event.submitter ?? event.currentTarget;
    busy = true;
    control.ariaDisabled = "true";
    show(outcome);
    try {
      await work(event);
    } catch (error) {
      show(outcome, failure(error));
    } finally {
      busy = false;
      control.ariaDisabled = null;
    }
  };
}

export function deleteButton(outcome, question, path, thenShow) {
  const remove = async () => {
    if (!confirm(question)) return;
    await call("DELETE", path);
    location.replace(thenShow);
  };
  return h("button", { class: "danger", onclick: attempt(outcome, remove) }, "Delete");
}

/** A bar from 0 to 1, beside the figure that it draws. */
export const meter = (share, label) =>
  h("span", { class: "meter" }, h("span", { style: { "--share": share } }), label);

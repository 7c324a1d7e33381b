// The pieces that pages are made of.

import { h } from "./dom.js";

export const title = (name, lead, ...actions) =>
  h(
    "div",
    { class: "title" },
    h("div", {}, h("h1", {}, name), lead && h("p", { class: "about" }, lead)),
    h("div", { class: "actions" }, actions),
  );

export const card = (name, lead, ...content) =>
  h("section", { class: "card", "aria-label": name }, h("h2", {}, name), lead && about(lead), content);

export const more = (name, ...content) => h("details", {}, h("summary", {}, name), content);
export const badge = (name, kind = name) => h("span", { class: `badge ${kind}` }, name);
export const aliasBadges = (aliases) => aliases.map((alias) => badge(alias, "alias"));
export const link = (section, id, name) => h("a", { href: `#/${section}/${encodeURIComponent(id)}` }, name);
export const buttonLink = (href, name, kind = "") => h("a", { class: `button ${kind}`, href }, name);
export const about = (message) => h("p", { class: "about" }, prose(message));
export const panel = (name, ...content) => h("figure", {}, h("figcaption", {}, name), content);
export const panels = (...content) => h("div", { class: "panels" }, content);
export const legend = (entries) => h("p", { class: "legend" }, entries.map(([kind, name]) => h("span", { class: kind }, name)));

/** What the pages call each of the API's fields. */
export const controlNames = new Map();

/** The service's messages put the names of fields and values between backticks. */
export const prose = (message) => message.split(/`([^`]+)`/).map((part, i) => (i % 2 ? (controlNames.get(part) ?? h("code", {}, part)) : part));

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

export const tiles = (...content) => h("div", { class: "tiles" }, content);

/** A bar from 0 to 1, beside the figure that it draws. */
export const meter = (share, label) =>
  h("span", { class: "meter" }, h("span", { style: { "--share": share } }), label);

/** A bar for each {name, value, label, kind?}, drawn against `full`: by default the longest. */
export function barList(items, full = Math.max(...items.map((item) => Math.abs(item.value))) || 1) {
  const twoSided = items.some((item) => item.value < 0);
  const row = ({ name, value, label, kind = value < 0 ? "negative" : "" }) =>
    h(
      "li",
      {},
      h("span", {}, name),
      h("span", { class: `bar ${kind}`, style: { "--share": Math.abs(value) / full } }),
      h("span", { class: "numeric" }, label),
    );
  return h("ul", { class: twoSided ? "bar-list two-sided" : "bar-list" }, items.map(row));
}

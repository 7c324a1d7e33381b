// Form controls, most of them drawn from the service's JSON Schemas.

import { h, uniqueId } from "./dom.js";
import { text, words } from "./format.js";
import { prose } from "./widgets.js";

export function field(label, control, hint) {
  control.id = uniqueId();
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div",
    { class: "field" },
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id: `${control.id}-hint` }, prose(hint)),
  );
}

export const grid = (...fields) => h("div", { class: "fields" }, fields);

/** JSON, or else a word or a comma-separated list. */
function parse(typed) {
  try {
    return JSON.parse(typed);
  } catch {
    return typed.includes(",") ? typed.split(",").map((item) => parse(item.trim())) : typed;
  }
}

function control(name, schema) {
  const forms = (schema.anyOf ?? [schema]).filter((form) => form.type !== "null");
  const choices = forms.map((form) => form.enum ?? (form.type === "boolean" ? [true, false] : form.const));
  if (choices.every((choice) => choice !== undefined)) {
    const others = choices.flat().filter((choice) => choice !== schema.default);
    const options = others.map((choice) => h("option", {}, String(choice)));
    const usual = h("option", { value: "" }, schema.default == null ? "automatic" : String(schema.default));
    return [h("select", { name }, usual, options), parse];
  }
  if (forms.some((form) => form.type === "array")) {
    // Where an item is itself a list, such as an edge, commas divide its line.
    const nested = forms.some(({ items }) => (items?.anyOf ?? [items]).some((item) => item?.type === "array"));
    const item = (line) => (nested ? line.split(",").map((part) => part.trim()) : line);
    const lines = (typed) => typed.split("\n").filter((line) => line.trim()).map(item);
    return [h("textarea", { name, rows: 1, placeholder: "one on each line" }), lines];
  }
  const placeholder = schema.default == null ? null : text(schema.default);
  return [h("input", { name, placeholder, autocomplete: "off" }), forms.some((form) => form.type === "string") ? String : parse];
}

/** A field for each property of `schema`, by name, and `values()` for those filled in. */
export function schemaFields(schema) {
  const controls = Object.entries(schema.properties).map(([name, property]) => {
    const [element, read] = control(name, { ...schema.$defs?.[property.$ref?.split("/").pop()], ...property });
    return { name, element, read, field: field(words(name), element, property.description) };
  });
  return {
    only: (...names) => names.map((name) => controls.find((item) => item.name === name).field),
    except: (...names) => controls.filter((item) => !names.includes(item.name)).map((item) => item.field),
    values: () =>
      Object.fromEntries(
        controls.filter(({ element }) => element.value.trim()).map(({ name, element, read }) => [name, read(element.value)]),
      ),
  };
}

/** Run `work`; if the service's refusal names options of `form`, open them and go to the first. */
export async function pointingAtFields(form, work) {
  for (const element of form.elements) element.ariaInvalid = null;
  try {
    return await work();
  } catch (error) {
    const named = [...error.message.matchAll(/`(\w+)[^`]*`/g)]
      .map(([, name]) => form.elements.namedItem(name))
      .filter(Boolean);
    for (const element of named) {
      element.ariaInvalid = "true";
      element.closest("details")?.setAttribute("open", "");
    }
    named[0]?.focus();
    throw error;
  }
}

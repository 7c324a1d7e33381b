// Form controls, most of them drawn from the service's JSON Schemas.

import { h, show, uniqueId } from "../dom.js";
import { count, some, typeable, words } from "../format.js";
import { prose } from "../widgets.js";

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
export const checkbox = (attributes) => h("input", { type: "checkbox", ...attributes });
export const labelled = (box, label) => h("label", { class: "check" }, box, label);

/** `choices` are each [value, label], or one word for both. */
export function select(choices, attributes = {}) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  return h("select", attributes, pairs.map(([value, label]) => h("option", { value }, label)));
}

export const isNumeral = (typed) => /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(typed.trim());

/** Throws if `typed` is such as 2,5 or 1,000.5, which is one number to some and two to others. */
export function refuseDecimalComma(typed) {
  if (/^[-+]?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,}|(\.\d{3})+,\d+)$/.test(typed)) {
    throw new Error(`“${typed}” could be one number or several. Type one without marks between its thousands, or put a space after each comma.`);
  }
  const [, whole, rest] = typed.match(/^([-+]?\d+),(\d+(?:e[-+]?\d+)?)$/i) ?? [];
  if (whole) throw new Error(`“${typed}” could be one number or two. Type ${whole}.${rest} for a decimal, or ${whole}, ${rest} for two.`);
}

/** A number, JSON, a word, or a list of those with commas between. */
function parse(typed) {
  if (isNumeral(typed)) return Number(typed);
  try {
    return JSON.parse(typed);
  } catch {
    typed.trim().split(/[,;]?\s+|;/).forEach(refuseDecimalComma);
    const items = typed.split(/[,;]/).filter((item) => item.trim());
    return items.length > 1 ? items.map((item) => parse(item.trim())) : typed.trim();
  }
}

/** One item on each line, or the whole as JSON. Commas divide an item that is a list, such as an edge. */
function listControl(name, items = {}) {
  const nested = (items.anyOf ?? [items]).some((item) => item.type === "array");
  const item = (line) => (items.$ref ? JSON.parse(line) : nested ? line.split(",").map((part) => part.trim()) : line);
  const whole = (typed) => (nested || items.$ref) && typed.trim().startsWith("[");
  const read = (typed) => (whole(typed) ? JSON.parse(typed) : typed.split("\n").filter((line) => line.trim()).map(item));
  const each = items.$ref ? "a JSON object" : nested ? "a, b" : "one";
  return [h("textarea", { name, rows: 1, placeholder: `${each} on each line` }), read];
}

/** The element for a property, and the function that reads what was typed into it. */
function control(name, schema) {
  const forms = (schema.anyOf ?? [schema]).filter((form) => form.type !== "null");
  const choices = forms.map((form) => form.enum ?? (form.type === "boolean" ? [true, false] : form.const));
  if (choices.every((choice) => choice !== undefined)) {
    const others = choices.flat().filter((choice) => choice !== schema.default);
    const usual = ["", schema.default == null ? "automatic" : String(schema.default)];
    return [select([usual, ...others.map(String)], { name }), (chosen) => others.find((choice) => String(choice) === chosen)];
  }
  const list = forms.find((form) => form.type === "array");
  if (list) return listControl(name, list.items);
  const placeholder = schema.default == null ? null : typeable(schema.default);
  return [h("input", { name, placeholder, autocomplete: "off" }), forms.some((form) => form.type === "string") ? String : parse];
}

function schemaField(name, schema, label = words(name)) {
  const [element, read] = control(name, schema);
  const box = field(label, element, schema.description);
  const value = () => {
    try {
      return read(element.value);
    } catch (error) {
      throw new Error(`\`${name}\`: ${error.message}`);
    }
  };
  if (read === parse) box.append(echo(element));
  return { name, element, value, box };
}

/** Says so while what is typed would be read as a list. */
function echo(input) {
  const said = h("output", { for: input.id });
  input.addEventListener("input", () => {
    try {
      const value = parse(input.value);
      show(said, Array.isArray(value) && `${count(value.length, "value")} to search: ${some(value)}`);
    } catch (error) {
      show(said, error.message);
    }
  });
  return said;
}

/** Each property as [name, schema]. One that is an object of fixed fields, as `costs` is, gives `costs.false_negative` and so on. */
function flattened(properties, $defs) {
  const definition = (schema) => $defs?.[schema?.$ref?.split("/").pop()];
  return Object.entries(properties).flatMap(([name, own]) => {
    const inner = own.anyOf?.length === 2 && definition(own.anyOf[0])?.properties;
    return inner ? Object.entries(inner).map(([key, schema]) => [`${name}.${key}`, schema]) : [[name, { ...definition(own), ...own }]];
  });
}

function nested(entries) {
  const values = {};
  for (const [path, value] of entries) {
    const [name, key] = path.split(".");
    values[name] = key ? { ...values[name], [key]: value } : value;
  }
  return values;
}

/** A field for each property of `schema`, by name, and `values(names?)` for those shown and filled in. */
export function schemaFields({ properties, $defs }, labels = {}) {
  const all = flattened(properties, $defs).map(([name, own]) => schemaField(name, own, labels[name]));
  const given = (names) => all.filter(({ name, element, box }) => (names?.includes(name) ?? true) && !box.hidden && element.value.trim());
  return {
    only: (...names) => all.filter(({ name }) => names.includes(name)).map(({ box }) => box),
    except: (...names) => all.filter(({ name }) => !names.includes(name)).map(({ box }) => box),
    values: (names) => nested(given(names).map(({ name, value }) => [name, value()])),
  };
}

// The fields in which a task is chosen and a row is typed.

import { h, show, uniqueId } from "../dom.js";
import { number } from "../format.js";
import { checkbox, field, grid, isNumeral, labelled, refuseDecimalComma, select } from "../forms/fields.js";

const MOST_FIELDS = 60;
const MOST_SUGGESTIONS = 50;
const MOST_LISTED_TASKS = 200;

/** A text box that suggests from `choices`, a few at a time however many there are. */
function suggesting(choices, attributes) {
  const list = h("datalist", { id: uniqueId() });
  const input = h("input", { list: list.id, autocomplete: "off", oninput: suggest, onfocus: suggest, ...attributes });

  function suggest() {
    const typed = input.value.toLowerCase();
    const matches = choices.filter((choice) => choice.toLowerCase().includes(typed));
    show(list, matches.slice(0, MOST_SUGGESTIONS).map((value) => h("option", { value })));
  }

  return { input, list };
}

export const taskChooser = (tasks) =>
  tasks.length > MOST_LISTED_TASKS ? suggesting(tasks, { value: tasks[0], required: true }) : { input: select(tasks) };

/** The choice to answer for tasks that the model has not seen, and `option()` as the API takes it. */
export function unknownTasks(model) {
  const box = checkbox();
  return {
    content: model.feature_space === "shared" && labelled(box, "Answer for new tasks from what the others have in common"),
    option: () => (box.checked ? { unknown_task: "shared" } : {}),
  };
}

/** A file chooser that shows its image, and whose `value()` resolves to that as a data URL. */
function imageField(name) {
  const canvas = h("canvas", { role: "img", "aria-label": `The image for ${name}`, hidden: true });
  const input = h("input", { type: "file", accept: "image/*", onchange: draw });

  async function draw() {
    // The service says what is wrong with a file that is no image.
    const image = await createImageBitmap(input.files[0]).catch(() => null);
    canvas.hidden = !image;
    if (image) Object.assign(canvas, { width: image.width, height: image.height }).getContext("2d").drawImage(image, 0, 0);
  }

  const read = (resolve, reject) =>
    Object.assign(new FileReader(), { onload: ({ target }) => resolve(target.result), onerror: ({ target }) => reject(target.error) }).readAsDataURL(input.files[0]);
  const content = field(name, input);
  content.append(canvas);
  return { content, value: () => (input.files.length ? new Promise(read) : null) };
}

function cellField({ name, kind, categories }) {
  if (kind === "image") return imageField(name);
  const choices = categories ?? (kind === "boolean" ? ["true", "false"] : []);
  const { input, list } =
    kind === "text" ? { input: h("textarea", { rows: 2, placeholder: "text" }) } : suggesting(choices, { placeholder: kind === "date" ? "YYYY-MM-DD" : kind });
  const value = () => (kind === "number" && isNumeral(input.value) ? Number(input.value) : input.value.trim() ? input.value : null);
  return { content: [field(name, input), list], value };
}

/** A field for each of `columns`, and `values()`, which resolves to their cells by `key`. */
function cellFields(columns, key) {
  const cells = columns.map(cellField);
  return {
    content: cells.map((cell) => cell.content),
    values: async () => Object.fromEntries(await Promise.all(cells.map(async (cell, i) => [columns[i][key], await cell.value()]))),
  };
}

/** One box for a row that is too wide for fields, or whose columns have no names. */
function typedRow({ width, columns }, indexBase) {
  const box = h("textarea", { rows: 2, required: true });
  const pairs = `pairs such as \`3:1 17:2\`, which count from ${indexBase} and leave the rest zero`;
  const forms = [width && `${number(width)} numbers`, width && pairs, columns && "a JSON object of column names and values"];

  function matrix() {
    if (box.value.trim().startsWith("{")) return [JSON.parse(box.value)];
    const words = box.value.trim().split(/[,;]?\s+|;/);
    if (words.length > 1) words.flatMap((word) => word.split(":")).forEach(refuseDecimalComma);
    const items = words.flatMap((word) => word.split(",")).filter(Boolean).map((item) => item.split(":"));
    const wrong = items.flat().find((item) => !isNumeral(item));
    if (wrong !== undefined) throw new Error(`“${wrong}” is not a number.`);
    if (items.every((item) => item.length === 1)) return [items.map(Number)];
    if (items.some((item) => item.length !== 2)) throw new Error("Give either plain numbers or index:value pairs.");
    const [col, data] = [items.map(([index]) => index - indexBase), items.map(([, value]) => Number(value))];
    return { format: "coo", shape: [1, width], row: col.map(() => 0), col, data };
  }

  return { content: field("Row", box, `Type ${forms.filter(Boolean).join("; or ")}.`), matrix };
}

function namedRow(columns) {
  const { content, values } = cellFields(columns, "name");
  return { content, matrix: async () => [await values()] };
}

/** The fields for a task's `inputs`, and `body()`, which resolves to what was typed as the API takes it. */
export function rowFields(inputs, indexBase) {
  const row = inputs.columns?.length <= MOST_FIELDS ? namedRow(inputs.columns) : typedRow(inputs, indexBase);
  const carried = cellFields(inputs.carried, "role");
  const content = grid(carried.content, row.content);
  content.classList.add("row");
  return { content, body: async () => ({ X: await row.matrix(), ...(await carried.values()) }) };
}

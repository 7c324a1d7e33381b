// Choosing files and saying how to read them.

import { formOf, get, post, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { field, grid, pointingAtFields, schemaFields } from "../fields.js";
import { count, some } from "../format.js";
import { attempt, card, more, title } from "../widgets.js";

const COMMON = ["task_column", "label_columns"];

/** The last upload's form, kept so that its files can be read again with other options. */
let last = null;
export const canReadAgain = (datasetId) => last?.datasetId === datasetId;

export async function uploadPage(datasetId) {
  const form = datasetId && canReadAgain(datasetId) ? last.form : uploadForm((await get("console/forms.json")).upload);
  return [title("Upload data", "Nothing is stored unless every file can be read."), form];
}

function uploadForm(schema) {
  const options = schemaFields(schema);
  const name = h("input", { name: "name", autocomplete: "off" });
  const chosen = h("strong", {}, "Drop files here, or choose them");
  const picker = h("input", { type: "file", multiple: true, required: true, "aria-label": "Files" });
  const outcome = h("div", { "aria-live": "polite" });

  picker.addEventListener("change", () => {
    const names = [...picker.files].map((file) => file.name);
    show(chosen, `${count(names.length, "file")}: ${some(names, 4)}`);
    name.placeholder = names[0] ?? "";
  });

  async function upload() {
    const bar = h("progress", { max: 1, value: 0, "aria-label": "Upload" });
    const stage = h("p", { class: "about" }, "Sending…");
    show(outcome, bar, stage);
    const advance = (share) => {
      bar.value = share;
      if (share === 1) show(stage, "Reading…");
    };
    const body = formOf(picker.files, { name: name.value || name.placeholder, ...options.values() });
    const dataset = await pointingAtFields(form, () => post(v1`datasets`, body, advance));
    show(outcome);
    last = { form, datasetId: dataset.id };
    if (form.isConnected) location.hash = `#/datasets/${dataset.id}`;
  }

  const form = h(
    "form",
    { onsubmit: attempt(outcome, upload) },
    card(
      "Files",
      "One table with a `task` column and a label column (`y`, `label` or `target`), or one file for each task.",
      h(
        "div",
        { class: "drop" },
        picker,
        chosen,
        h("small", {}, "CSV, TSV, xlsx, Parquet, JSON, svmlight, npz, Matrix Market, MATLAB or ARFF; plain, gzipped or zipped"),
      ),
      outcome,
      grid(field("Name", name, "By default the first file's."), options.only(...COMMON)),
      more("More options", grid(options.except(...COMMON))),
      h("div", { class: "actions" }, h("button", { class: "primary" }, "Upload and read")),
    ),
  );
  return form;
}

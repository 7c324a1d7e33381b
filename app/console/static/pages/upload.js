// Uploading files as a data set, and reading them again with other options.

import { leadTo } from "../actions.js";
import { call, formSchemas, get, nullOn, v1 } from "../api.js";
import { h } from "../dom.js";
import { checkbox, field, grid, labelled } from "../forms/fields.js";
import { fileFields } from "../forms/files.js";
import { actionForm } from "../forms/form.js";
import { card, link, title } from "../widgets.js";

/** The last form, kept with its files: after a failure to mend it, and after a success to read them again. */
let last = null;
export const canReadAgain = (datasetId) => last?.stored === datasetId;

export async function uploadPage(datasetId) {
  if (!last || (last.stored && !canReadAgain(datasetId))) last = uploadForm((await formSchemas()).upload);
  if (last.stored) {
    // A model can be updated only while its data set is there.
    const { items: jobs } = await get(v1`jobs`);
    last.offerToReplace(!jobs.some((job) => job.dataset_id === datasetId));
  }
  return [
    title("Upload data", "Nothing is stored unless every file can be read."),
    card("Your files", "One table with a column that names each row's task and a column to predict, or one file for each task.", last.form),
  ];
}

function uploadForm(schema) {
  const files = fileFields(schema);
  const name = h("input", { name: "name", autocomplete: "off" });
  const replace = checkbox();
  const offer = labelled(replace, "Replace the data set that these files made before");
  let otherFiles = false;
  let declined = false;

  async function upload(progress) {
    const replaced = replace.checked && own.stored;
    const dataset = await files.upload({ name: name.value.trim() }, progress);
    own.stored = dataset.id;
    otherFiles = declined = false;
    if (replaced) await call("DELETE", v1`datasets/${replaced}`).catch(nullOn(404));
    leadTo(own.form, link("datasets", dataset.id, dataset.name), "The upload is ready:");
  }

  const fields = [files.content, grid(field("Name", name, "By default the first file's.")), files.options, offer];
  const own = {
    form: actionForm(fields, { "Upload and read": upload }),
    stored: null,
    offerToReplace(advised) {
      offer.hidden = otherFiles;
      replace.checked = advised && !otherFiles && !declined;
    },
  };
  offer.hidden = true;
  // Other files make another data set.
  files.picker.addEventListener("change", () => {
    otherFiles = true;
    own.offerToReplace(false);
  });
  replace.addEventListener("change", () => (declined = !replace.checked));
  return own;
}

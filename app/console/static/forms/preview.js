// Looking into chosen files before they are sent in earnest.

import { formOf, post, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { about, failure } from "../widgets.js";
import { pointAtFields } from "./form.js";

const MOST_BYTES = 2 ** 24;
const NEWLINE = 10;
/** The options that decide what a file's columns are. */
const OPENING = ["encoding", "sheets", "variables"];

/** The first lines of a large text file; nothing of another large one. */
async function start(file) {
  if (file.size <= MOST_BYTES) return [file];
  if (!/\.(csv|tsv|txt|jsonl)$/i.test(file.name)) return [];
  const bytes = new Uint8Array(await file.slice(0, MOST_BYTES).arrayBuffer());
  return [new File([bytes.subarray(0, bytes.lastIndexOf(NEWLINE) + 1)], file.name)];
}

async function previewOf(files, options) {
  const partial = files.reduce((sum, file) => sum + file.size, 0) > MOST_BYTES;
  const sample = partial ? (await Promise.all(files.slice(0, 2).map(start))).flat() : files;
  return sample.length ? { ...(await post(v1`datasets/preview`, formOf(sample, options))), partial } : null;
}

/**
 * An element that holds `draw(preview)` for the files in `picker`; null is drawn while there is none.
 * Meanwhile the form cannot be sent, so that nothing is chosen for the user unseen.
 */
export function previewing(picker, options, draw) {
  const box = h("div");
  let looks = 0;

  async function look() {
    const mine = ++looks;
    const buttons = picker.form.querySelectorAll(".actions button");
    const opening = Object.fromEntries(Object.entries(options.values()).filter(([name]) => OPENING.includes(name)));
    for (const button of buttons) button.disabled = true;
    show(box, draw(null), about("Looking at the columns…"));
    const found = await previewOf([...picker.files], opening).catch((error) => error);
    if (mine !== looks) return;
    for (const button of buttons) button.disabled = false;
    show(box, found instanceof Error ? failure(found) : draw(found));
    if (found instanceof Error) pointAtFields(picker.form, found);
  }

  for (const element of [picker, ...options.only(...OPENING)]) element.addEventListener("change", look);
  return box;
}

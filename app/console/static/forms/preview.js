// Looking into chosen files before they are sent in earnest.

import { formOf, post, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { about, failure } from "../widgets.js";
import { pointAtFields } from "./form.js";

const MOST_BYTES = 2 ** 24;
const [NEWLINE, QUOTE] = [10, 34];
/** The options that decide what a file's columns are. */
const OPENING = ["encoding", "sheets", "variables"];

/** The first lines of a large text file; nothing of another large one. */
async function start(file) {
  if (file.size <= MOST_BYTES) return [file];
  if (!/\.(csv|tsv|txt|jsonl)$/i.test(file.name)) return [];
  const bytes = new Uint8Array(await file.slice(0, MOST_BYTES).arrayBuffer());
  const end = (!/jsonl$/i.test(file.name) && endOfLastRow(bytes)) || bytes.lastIndexOf(NEWLINE) + 1;
  const isUtf16 = bytes[0] === 0xff && bytes[1] === 0xfe;
  return [new File([bytes.subarray(0, end + isUtf16)], file.name)];
}

/** Just past the last line break that is not inside a quoted cell; 0 if there is none. */
function endOfLastRow(bytes) {
  let [end, quoted] = [0, false];
  for (let i = 0; i < bytes.length; i++) {
    if (bytes[i] === QUOTE) quoted = !quoted;
    else if (bytes[i] === NEWLINE && !quoted) end = i + 1;
  }
  return end;
}

async function previewOf(files, options) {
  const partial = files.reduce((sum, file) => sum + file.size, 0) > MOST_BYTES;
  const sample = partial ? (await Promise.all(files.slice(0, 2).map(start))).flat() : files;
  return sample.length ? { ...(await post(v1`datasets/preview`, formOf(sample, options))), partial } : null;
}

/**
 * An element that holds `draw(preview, cause, tryOut)` for the files in `picker`; null is drawn while there is
 * none. `cause` is the control that changed, and `tryOut(options)` previews the same files with more options.
 * Meanwhile the form cannot be sent, so that nothing is chosen for the user unseen.
 */
export function previewing(picker, options, draw) {
  const box = h("div");
  let looks = 0;
  let files = [];

  async function look({ target: cause }) {
    const mine = ++looks;
    files = [...picker.files];
    const buttons = picker.form.querySelectorAll(".actions button");
    const opening = options.values(OPENING);
    for (const button of buttons) button.disabled = true;
    show(box, draw(null), about("Looking at the columns…"));
    const found = await previewOf(files, opening).catch((error) => error);
    if (mine !== looks) return;
    for (const button of buttons) button.disabled = false;
    show(box, found instanceof Error ? failure(found) : draw(found, cause, (more) => previewOf(files, { ...opening, ...more })));
    if (found instanceof Error) pointAtFields(picker.form, found);
  }

  for (const element of [picker, ...options.only(...OPENING)]) element.addEventListener("change", look);
  // Choosing the same path again fires `cancel`, though the file may have been mended meanwhile.
  picker.addEventListener("cancel", () => {
    if (picker.files[0] !== files[0]) for (const type of ["input", "change"]) picker.dispatchEvent(new Event(type, { bubbles: true }));
  });
  return box;
}

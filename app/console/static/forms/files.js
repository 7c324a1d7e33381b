// The fields that choose files of labelled rows, and say how to read them.

import { create, formOf, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { count, quoted, some } from "../format.js";
import { more } from "../widgets.js";
import { grid, schemaFields } from "./fields.js";
import { previewing } from "./preview.js";
import { roleChooser, ROLES } from "./roles.js";

const FORMATS = "CSV, TSV, xlsx, Parquet, JSON, svmlight, npz, Matrix Market, MATLAB or ARFF; plain, gzipped or zipped";

/** `schema` is that of the reading options, and `known` is for `roleChooser`. */
export function fileFields(schema, known = null) {
  const options = schemaFields(schema);
  const chosen = h("strong");
  const picker = h("input", { type: "file", multiple: true, required: true, "aria-label": "Files" });
  let roles = null;
  let picked = false;

  function draw(preview) {
    const names = [...picker.files].map((file) => file.name);
    show(chosen, names.length ? `${count(names.length, "file")}: ${some(names, 4)}` : "Drop files here, or choose them");
    roles = preview?.columns.length ? roleChooser(preview, known) : null;
    // A matrix has no columns to pick from. Its roles are typed, by position, as are those of a very wide table.
    picked = roles !== null && preview.columns.length === preview.n_columns;
    for (const box of options.only(...Object.keys(ROLES))) box.hidden = picked;
    return roles?.content;
  }

  /** A refusal names options, and the user sees roles in their place. */
  function inRoles(error) {
    const named = Object.keys(ROLES).filter((option) => picked && error.message.includes(`\`${option}\``));
    if (named.length) error.message += ` Here, give it the role ${named.map((option) => quoted(ROLES[option])).join(" or ")}.`;
    throw error;
  }

  draw(null);
  return {
    picker,
    content: [h("div", { class: "drop" }, picker, chosen, h("small", {}, FORMATS)), previewing(picker, options, draw)],
    options: more("More options", grid(options.except())),
    /** Resolves to the new data set, named by default after the first file. What the user chose overrides `given` and the model `like`. */
    upload(given, progress, like = null) {
      const fields = { ...given, name: given.name || picker.files[0].name, ...roles?.values(), ...options.values() };
      return create(like ? v1`datasets?like=${like}` : v1`datasets`, formOf(picker.files, fields), progress).catch(inRoles);
    },
  };
}

// The fields that choose files of labelled rows, and say how to read them.

import { create, formOf, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { count, some } from "../format.js";
import { more } from "../widgets.js";
import { grid, schemaFields } from "./fields.js";
import { previewing } from "./preview.js";
import { roleChooser, ROLES } from "./roles.js";

const FORMATS = "CSV, TSV, xlsx, Parquet, JSON, svmlight, npz, Matrix Market, MATLAB or ARFF; plain, gzipped or zipped. Images go in a zip, as task/class/image.jpg or beside a table that names them.";

/** `schema` is that of the reading options, and `known` is for `roleChooser`. */
export function fileFields(schema, known = null) {
  const options = schemaFields(schema);
  const chosen = h("strong");
  const picker = h("input", { type: "file", multiple: true, required: true, "aria-label": "Files" });
  let roles = null;
  let columns = [];
  let choices = new Map();

  /** In another encoding the same columns have other names. */
  function followRenaming(renamed) {
    const newName = (name) => renamed[columns.indexOf(name)] ?? name;
    if (renamed.length === columns.length) choices = new Map([...choices].map(([name, role]) => [newName(name), role]));
  }

  /** Move the roles that were typed before there was a table into it. Those that it cannot show stay typed. */
  function adoptTypedRoles() {
    const columnOf = (typed) => columns.find((name) => name.toLowerCase() === typed.trim().toLowerCase()) ?? columns[typed - 1];
    for (const [role, typed] of Object.entries(options.values(Object.keys(ROLES)))) {
      const named = [typed].flat().map(String).map(columnOf);
      if (named.includes(undefined) || (role === "task_column" && named.length > 1)) continue;
      for (const name of named) choices.set(name, role);
      picker.form.elements[role].value = "";
    }
  }

  function draw(preview, cause, tryOut) {
    const names = [...picker.files].map((file) => file.name);
    show(chosen, names.length ? `${count(names.length, "file")}: ${some(names, 4)}` : "Drop files here, or choose them");
    if (preview) {
      const found = preview.columns.map((column) => column.name);
      if (cause.name === "encoding") followRenaming(found);
      columns = found;
      adoptTypedRoles();
    }
    roles = preview?.columns.length ? roleChooser(preview, choices, known, tryOut) : null;
    // A matrix has no columns to pick from. Its roles are typed, by position, as are those of a very wide table.
    const picked = roles !== null && preview.columns.length === preview.n_columns;
    for (const box of options.only(...Object.keys(ROLES))) box.hidden = picked && !box.querySelector("input, textarea").value.trim();
    // A role whose column has gone falls back to a guess, which must not happen off screen.
    if (roles && [...choices.keys()].some((name) => !columns.includes(name))) requestAnimationFrame(() => roles?.content.scrollIntoView());
    return roles?.content;
  }

  draw(null);
  return {
    picker,
    content: [h("div", { class: "drop" }, picker, chosen, h("small", {}, FORMATS)), previewing(picker, options, draw)],
    options: more("More options", grid(options.except())),
    /** Resolves to the new data set, named by default after the first file. What the user chose overrides `given` and the model `like`. */
    upload(given, progress, like = null) {
      const fields = { ...given, name: given.name || picker.files[0].name, ...roles?.values(), ...options.values() };
      return create(like ? v1`datasets?like=${like}` : v1`datasets`, formOf(picker.files, fields), progress);
    },
  };
}

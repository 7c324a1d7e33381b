// The form that submits a job.

import { create, formSchemas, get, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { follow } from "../pages/job.js";
import { about, card, more, prose } from "../widgets.js";
import { field, grid, schemaFields, select } from "./fields.js";
import { actionForm } from "./form.js";

export async function trainCard(dataset) {
  const [schemas, methods, encoders] = await Promise.all([formSchemas(), get(v1`methods`), get(v1`encoders`)]);
  const suits = (item, problem) => item.feature_spaces.includes(dataset.feature_space) && (!problem || item.problems.includes(problem));
  for (const kind of ["text", "image"]) {
    const stored = encoders.items.filter((item) => item.modality === kind).map((item) => item.name);
    schemas.train.properties[`${kind}_encoder`].enum = ["auto", "none", ...stored];
  }
  const options = schemaFields(schemas.train);
  const name = h("input", { name: "name", autocomplete: "off" });
  const method = select([], { name: "method", onchange: chooseMethod });
  const methodField = field("Method", method, " ");
  const paramFields = h("div");
  let params;

  function chooseMethod() {
    const { summary, searched, params: schema } = methods.items.find((item) => item.name === method.value);
    show(methodField.querySelector("small"), prose(summary));
    params = schemaFields(schema);
    const hint = searched.length > 0 && about("A list such as 0.1, 1, 10 is searched.");
    show(paramFields, more(`Parameters of ${method.value}`, hint, grid(params.only(...searched), params.except(...searched))));
    for (const key of searched) paramFields.querySelector(`input[name="${key}"]`)?.setAttribute("placeholder", "searched");
  }

  function offerMethods() {
    const names = methods.items.filter((item) => suits(item, options.values(["problem"]).problem ?? dataset.problem)).map((item) => item.name);
    const chosen = method.value;
    show(method, [...select(names).options]).value = names.includes(chosen) ? chosen : "auto";
    if (method.value !== chosen) chooseMethod();
  }

  async function train() {
    const body = {
      dataset_id: dataset.id,
      ...options.values(),
      method: method.value,
      params: params.values(),
      name: name.value.trim() || undefined,
    };
    follow(form, await create(v1`jobs`, body));
  }

  const form = actionForm(
    [
      grid(field("Model name", name, "Optional. A name has versions and aliases, and this model becomes its newest."), methodField, options.only("problem")),
      paramFields,
      more("More options", grid(options.except("method", "params", "problem"))),
    ],
    { Train: train },
  );
  options.only("problem")[0].addEventListener("change", offerMethods);
  offerMethods();
  return card("Train a model", "The defaults choose by cross-validation, and report whether sharing helped.", form);
}

// The form that submits a job.

import { get, post, v1 } from "../api.js";
import { h, show } from "../dom.js";
import { field, grid, pointingAtFields, schemaFields } from "../fields.js";
import { attempt, card, more, prose } from "../widgets.js";
import { follow } from "./job.js";

export async function trainCard(dataset) {
  const [forms, methods] = await Promise.all([get("console/forms.json"), get(v1`methods`)]);
  const usable = methods.items.filter((item) => item.feature_spaces.includes(dataset.feature_space));
  const options = schemaFields(forms.train);
  const name = h("input", { name: "name", autocomplete: "off" });
  const method = h(
    "select",
    { name: "method", onchange: chooseMethod },
    usable.map((item) => h("option", { selected: item.name === "auto" }, item.name)),
  );
  const methodField = field("Method", method, " ");
  const paramFields = h("div");
  const outcome = h("div");
  let params;

  function chooseMethod() {
    const { summary, searched, params: schema } = usable[method.selectedIndex];
    show(methodField.querySelector("small"), prose(summary));
    params = schemaFields({ properties: {}, ...schema });
    const fields = params.except();
    show(paramFields, fields.length > 0 && more(`Parameters of ${method.value}`, h("p", { class: "about" }, "A list such as 0.1, 1, 10 is searched."), grid(fields)));
    for (const key of searched) paramFields.querySelector(`input[name="${key}"]`)?.setAttribute("placeholder", "searched");
  }

  async function train() {
    const body = {
      dataset_id: dataset.id,
      ...options.values(),
      method: method.value,
      params: params.values(),
      name: name.value.trim() || undefined,
    };
    follow(await pointingAtFields(form, () => post(v1`jobs`, body)));
  }

  const form = h(
    "form",
    { onsubmit: attempt(outcome, train) },
    grid(field("Model name", name, "Optional. The model becomes this name's next version."), methodField, options.only("problem")),
    paramFields,
    more("More options", grid(options.except("method", "params", "problem"))),
    outcome,
    h("div", { class: "actions" }, h("button", { class: "primary" }, "Train")),
  );
  chooseMethod();
  return card("Train a model", "The defaults choose by cross-validation, and report whether sharing helped.", form);
}

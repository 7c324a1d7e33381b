// Links to records that may since have been deleted.

import { get, nullOn, v1 } from "./api.js";
import { datasetName, modelName } from "./format.js";
import { link } from "./widgets.js";

async function linkTo(section, id, nameOf) {
  if (!id) return null;
  const record = await get(v1`${section}/${id}`).catch(nullOn(404));
  return record ? link(section, id, nameOf(record)) : "Deleted";
}

export const datasetLink = (id) => linkTo("datasets", id, datasetName);
export const modelLink = (id) => linkTo("models", id, modelName);

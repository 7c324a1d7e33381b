// Chooses the page from the address's fragment. A page is `async (id, signal) => content`.

import { formSchemas, whenKeyNeeded } from "./api.js";
import { h, show } from "./dom.js";
import { quoted, words } from "./format.js";
import { ROLES } from "./forms/roles.js";
import { askForKey } from "./key.js";
import { datasetPage } from "./pages/dataset.js";
import { jobPage } from "./pages/job.js";
import { datasetsPage, jobsPage, modelsPage } from "./pages/lists.js";
import { modelPage } from "./pages/model.js";
import { uploadPage } from "./pages/upload.js";
import { buttonLink, controlNames, failure, title } from "./widgets.js";

const PAGES = new Map([
  ["models", [modelsPage, modelPage]],
  ["datasets", [datasetsPage, datasetPage]],
  ["jobs", [jobsPage, jobPage]],
  ["upload", [uploadPage, uploadPage]],
]);
const main = document.querySelector("main");
const sections = document.querySelectorAll("nav a");
let visit = null;

const notShown = (error) => [title("This page cannot be shown"), failure(error), h("button", { onclick: render }, "Try again")];

function notFound(error, section) {
  const list = [...sections].find((link) => link.hash === `#/${section}`);
  return [
    title("Not found", list && "It may have been deleted."),
    failure(error),
    buttonLink(list?.hash ?? "#/models", `Go to ${list?.text ?? "Models"}`),
  ];
}

/** The service's messages name the API's fields, and the user sees these in their place. */
function nameControls(schemas) {
  // `task` is more often a column's name than the option.
  const options = Object.values(schemas).flatMap((schema) => Object.keys(schema.properties).filter((name) => name !== "task"));
  for (const name of options) controlNames.set(name, quoted(words(name)));
  for (const [name, role] of Object.entries(ROLES)) controlNames.set(name, `the role ${quoted(role)}`);
  controlNames.set("unknown_task=shared", quoted("Answer for new tasks")).set("versus", "the other model");
}

async function render() {
  const first = !visit;
  visit?.abort();
  const { signal } = (visit = new AbortController());
  const [, named, id] = location.hash.split("/");
  const section = named || "models";
  for (const link of sections) link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  main.ariaBusy = "true";
  let content;
  try {
    if (!controlNames.size) nameControls(await formSchemas());
    if (!PAGES.has(section)) throw Object.assign(new Error("The console has no such page."), { status: 404 });
    content = await PAGES.get(section)[id ? 1 : 0](id && decodeURIComponent(id), signal);
  } catch (error) {
    content = error.status === 404 ? notFound(error, section) : notShown(error);
  }
  if (signal.aborted) return;
  Object.assign(show(main, content), { ariaBusy: null, inert: false });
  document.title = `${main.querySelector("h1").textContent} · jointfit`;
  scrollTo(0, 0);
  if (!first) main.focus({ preventScroll: true });
}

whenKeyNeeded(askForKey);
document.getElementById("skip").addEventListener("click", () => main.focus());
document.getElementById("change-key").addEventListener("click", async () => {
  if (await askForKey("A service needs a key once its first one has been made.")) render();
});
addEventListener("hashchange", render);
render();

// Values as words.

const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const aligned = new Intl.NumberFormat("en", { minimumSignificantDigits: 4, maximumSignificantDigits: 4 });
const rough = new Intl.NumberFormat("en", { minimumSignificantDigits: 2, maximumSignificantDigits: 2 });

export function number(value, format = significant) {
  if (value == null) return "–";
  if (value !== 0 && (Math.abs(value) < 1e-4 || Math.abs(value) >= 1e12)) return value.toExponential(1);
  return Number.isInteger(value) || Math.abs(value) >= 1e4 ? Math.round(value).toLocaleString("en") : format.format(value);
}

/** A format with enough decimals to tell apart numbers that lie about `spread` from each other. */
export function resolving(spread, usual = number) {
  const places = Math.min(20, 1 - Math.floor(Math.log10(spread)));
  // The usual four digits do, unless the number is large beside the spread.
  const needsMore = (value) => places > 0 && Math.abs(value) >= 10 ** (4 - places);
  return (value) => (spread > 0 && needsMore(value) ? value.toLocaleString("en", { minimumFractionDigits: places, maximumFractionDigits: places }) : usual(value));
}

/** With its trailing zeros, for a column of figures. */
export const figure = (value) => number(value, aligned);
export const plusMinus = (error) => `± ${number(error, rough)}`;
export const signed = (value, places) =>
  value.toLocaleString("en", { signDisplay: "exceptZero", minimumFractionDigits: places, maximumFractionDigits: places });
export const percent = (share) => `${(100 * share).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const when = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ").replace(".", ": ");
export const quoted = (name) => `“${name}”`;
export const duration = (seconds) => (seconds < 90 ? count(Math.ceil(seconds), "second") : count(Math.round(seconds / 60), "minute"));
export const modelName = (model) => (model.name ? `${model.name}@${model.version}` : `Unnamed model ${model.id.slice(-4)}`);
export const columnName = ({ column, task }) => (task == null ? column : `${task}: ${column}`);
export const datasetName = (dataset) => dataset.name?.trim() || `Unnamed, ${count(dataset.n_tasks, "task")} and ${count(dataset.n_rows, "row")}`;

/** Rounded, but never to 0% or 100% unless it is so. */
export function probability(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return share < 1 && share >= 0.995 ? ">99%" : percent(share);
}

/** To the second digit of its standard error: any more would be noise. */
export function gain({ gain, standard_error: error }) {
  if (gain == null || !(error >= 1e-6)) return (gain > 0 ? "+" : "") + number(gain);
  const places = Math.max(0, 1 - Math.floor(Math.log10(error)));
  return `${signed(gain, places)} ${plusMinus(error)}`;
}

export function text(value) {
  if (value == null || typeof value === "number") return number(value);
  if (Array.isArray(value)) return `[${some(value, 6)}]`;
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** As it would be typed: without the commas that divide thousands. */
export const typeable = (value) => (Number.isInteger(value) ? String(value) : text(value));

export const settings = (params) =>
  Object.entries(params)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => `${name}=${typeable(value)}`)
    .join(", ");

export function some(items, most = 12) {
  const more = items.length > most ? ` and ${number(items.length - most)} more` : "";
  return items.slice(0, most).map((item) => (typeof item === "object" ? text(item) : item)).join(", ") + more;
}

// Calling the service, with the key that this tab holds.

const KEY = "jointfit-key";
export const storedKey = () => sessionStorage.getItem(KEY) ?? "";
export const storeKey = (key) => sessionStorage.setItem(KEY, key);

class ApiError extends Error {
  constructor(status, detail, code) {
    super(detail);
    Object.assign(this, { status, code });
  }
}

/** Whether the service answered, and would answer the same again. */
export const refused = (error) => error.status >= 400 && error.status < 500;

/** For `catch`: a refusal with one of these statuses gives null. */
export const nullOn =
  (...statuses) =>
  (error) => {
    if (!statuses.includes(error.status)) throw error;
    return null;
  };

/** A tag for paths under /v1, which escapes what is put into them. */
export const v1 = (parts, ...values) => "v1/" + String.raw(parts, ...values.map(encodeURIComponent));

/** Resolves to the reply as a Blob. XMLHttpRequest, because fetch cannot report an upload's progress. */
function exchange(method, path, { body, accept = "application/json", idempotencyKey, onProgress }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, path);
    request.responseType = "blob";
    request.setRequestHeader("Accept", accept);
    if (storedKey()) request.setRequestHeader("Authorization", `Bearer ${storedKey()}`);
    if (idempotencyKey) request.setRequestHeader("Idempotency-Key", idempotencyKey);
    if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    onProgress?.(0);
    // A browser does not say which of the two it was.
    const orFile = body instanceof FormData ? ", or a chosen file has changed and must be chosen again" : "";
    request.onerror = () => reject(new ApiError(0, `The service cannot be reached${orFile}.`));
    request.onload = async () => {
      if (request.status < 300) return resolve(request.response);
      const explained = request.response?.type === "application/problem+json";
      const { detail, code } = explained ? JSON.parse(await request.response.text()) : {};
      reject(new ApiError(request.status, detail ?? `The service answered ${request.status}.`, code));
    };
    if (body === undefined || body instanceof FormData) return request.send(body);
    request.setRequestHeader("Content-Type", "application/json");
    request.send(JSON.stringify(body));
  });
}

const KEY_REFUSALS = {
  key_required: "This service needs a key. Its operator makes one with: jointfit keys create NAME",
  invalid_key: "That key was not accepted.",
  key_not_allowed: "That key may only predict, or read metrics. The console needs a full key.",
};
let askForKey;
/** `ask(reason)` resolves to whether a key was given, and the refused request is then sent again. */
export const whenKeyNeeded = (ask) => (askForKey = ask);

async function send(method, path, options) {
  for (;;) {
    try {
      return await exchange(method, path, options);
    } catch (error) {
      const reason = KEY_REFUSALS[error.code];
      if (!reason || !(await askForKey(reason))) throw error;
    }
  }
}

export async function call(method, path, options = {}) {
  const reply = await send(method, path, options);
  return reply?.size ? JSON.parse(await reply.text()) : null;
}

export const get = (path) => call("GET", path);
export const post = (path, body, onProgress) => call("POST", path, { body, onProgress });

const sent = (body) =>
  body instanceof FormData ? [...body].map(([name, item]) => [name, item.name ?? item, item.size, item.lastModified]) : body;

/** A POST that creates something. Until it has succeeded, repeats carry its Idempotency-Key. */
export async function create(path, body, onProgress) {
  const request = JSON.stringify([path, sent(body)]);
  const idempotencyKey = sessionStorage.getItem(request) ?? crypto.getRandomValues(new Uint32Array(4)).join("-");
  sessionStorage.setItem(request, idempotencyKey);
  const reply = await call("POST", path, { body, idempotencyKey, onProgress });
  sessionStorage.removeItem(request);
  return reply;
}

/** A DELETE that is sent even though the page is being closed. */
export const deleteOnLeaving = (path) =>
  fetch(path, { method: "DELETE", keepalive: true, headers: storedKey() ? { Authorization: `Bearer ${storedKey()}` } : {} });

/** The JSON Schemas that forms are drawn from. */
export const formSchemas = () => get("console/forms.json");

/** Save a reply as a file. A plain link could not carry the key. */
export async function download(name, method, path, options = {}) {
  const href = URL.createObjectURL(await send(method, path, options));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function formOf(files, fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) {
    for (const item of [value].flat()) form.append(name, typeof item === "object" ? JSON.stringify(item) : item);
  }
  for (const file of files) form.append("files", file);
  return form;
}

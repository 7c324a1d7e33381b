// Calling the service, with the key that this tab holds.

const KEY = "jointfit-key";
export const storedKey = () => sessionStorage.getItem(KEY) ?? "";
export const storeKey = (key) => sessionStorage.setItem(KEY, key);

export class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** A tag for paths under /v1, which escapes what is put into them. */
export const v1 = (parts, ...values) => "v1/" + String.raw(parts, ...values.map(encodeURIComponent));

/** Resolves to the reply as a Blob. XMLHttpRequest, because fetch cannot report an upload's progress. */
function exchange(method, path, { body, accept = "application/json", onProgress }) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, path);
    request.responseType = "blob";
    request.setRequestHeader("Accept", accept);
    if (storedKey()) request.setRequestHeader("Authorization", `Bearer ${storedKey()}`);
    if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onerror = () =>
      reject(new ApiError(0, "The service cannot be reached, or a chosen file has changed and must be chosen again."));
    request.onload = async () => {
      if (request.status < 300) return resolve(request.response);
      const explained = request.response?.type === "application/problem+json";
      const detail = explained && JSON.parse(await request.response.text()).detail;
      reject(new ApiError(request.status, detail || `The service answered ${request.status}.`));
    };
    if (body === undefined || body instanceof FormData) return request.send(body);
    request.setRequestHeader("Content-Type", "application/json");
    request.send(JSON.stringify(body));
  });
}

let askForKey;
/** `ask(reason)` resolves to whether a key was given, and the refused request is then sent again. */
export const whenKeyNeeded = (ask) => (askForKey = ask);

async function send(method, path, options) {
  for (;;) {
    try {
      return await exchange(method, path, options);
    } catch (error) {
      if (error.status !== 401) throw error;
      const reason = storedKey() ? "That key was not accepted." : "This service needs a key.";
      if (!(await askForKey(reason))) throw error;
    }
  }
}

export async function call(method, path, options = {}) {
  const reply = await send(method, path, options);
  return reply?.size ? JSON.parse(await reply.text()) : null;
}

export const get = (path) => call("GET", path);
export const post = (path, body, onProgress) => call("POST", path, { body, onProgress });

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

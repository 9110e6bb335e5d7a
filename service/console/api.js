// Calls the service. Paths are relative, so that the console also works under a proxy's prefix.

import { requireUnchanged } from "./file-picker.js";
import { askForKey, dismissals, storedKey } from "./key.js";
import { saveFile } from "./saving.js";
import { pause } from "./timing.js";
import { inFormWords } from "./words.js";

const NO_ANSWER = "The service does not answer. Check that it is running.";

class ApiError extends Error {
  /** For an outage, `probe` is a path that answers once it is over. */
  constructor(status, detail, probe) {
    super(detail);
    this.status = status;
    if (probe) this.isOver = async () => (await attempt(probe))?.status < 500;
  }
}

const withKey = (key, headers) => ({ ...headers, ...(key && { Authorization: `Bearer ${key}` }) });

/** The response, or null if there is none. It never asks for a key. */
export const attempt = (path) => fetch(path, { headers: withKey(storedKey()) }).catch(() => null);

/** A browser reports a file that it can no longer read just as it reports a broken connection. */
async function failureToSend(error, body) {
  if (error.name === "AbortError") throw error;
  await requireUnchanged((body instanceof FormData ? [...body.values()] : [body]).filter((part) => part instanceof File));
  throw new ApiError(0, NO_ANSWER, "healthz");
}

async function refusal(response, path) {
  const { status } = response;
  const detail = (await response.json().catch(() => null))?.detail;
  if (detail) return new ApiError(status, inFormWords(detail, /^\w*/.exec(path)[0]), status === 503 && detail.startsWith("Redis") && "jobs?limit=1");
  // Without a detail, the answer is a proxy's.
  return [502, 503, 504].includes(status) ? new ApiError(status, NO_ANSWER, "healthz") : new ApiError(status, `The service answered with ${status}.`);
}

async function fetchWithKey(path, options = {}) {
  for (;;) {
    const key = storedKey();
    const dismissedBefore = dismissals;
    const response = await fetch(path, { ...options, headers: withKey(key, options.headers) }).catch((error) => failureToSend(error, options.body));
    if (response.ok) return response;
    const error = await refusal(response, path);
    const hasNewKey = response.status === 401 && ((storedKey() && key !== storedKey()) || (dismissals === dismissedBefore && (await askForKey(key ? error.message : ""))));
    if (!hasNewKey) throw error;
  }
}

/** A template tag that encodes each value, apart from the colon of a version: url`models/${name}`. */
export const url = (parts, ...values) => String.raw(parts, ...values.map((value) => encodeURIComponent(value).replaceAll("%3A", ":")));

export const get = async (path, signal) => (await fetchWithKey(path, { signal })).json();

export async function send(method, path, content, signal) {
  const json = content?.constructor === Object;
  const encoded = json ? { body: JSON.stringify(content), headers: { "Content-Type": "application/json" } } : { body: content };
  const response = await fetchWithKey(path, { method, signal, ...encoded });
  return response.status === 204 ? null : response.json();
}

export const post = (path, content, signal) => send("POST", path, content, signal);

/** A multipart form of [name, file or text] pairs. Those with no value are left out. */
export function formData(parts) {
  const body = new FormData();
  for (const [name, part] of parts) if (part) body.append(name, part);
  return body;
}

/** The items of a list, newest first, and no more than about `limit`. */
export async function list(name, signal, limit = 2000) {
  const items = [];
  for (let path = `/${name}?limit=${Math.min(limit, 500)}`; path && items.length < limit; ) {
    const page = await get(path.slice(1), signal);
    items.push(...page.items);
    path = page.next;
  }
  return items;
}

/** A plain link could not send the key. */
export const download = async (path, name) => saveFile(await (await fetchWithKey(path)).blob(), name);

/** The data of a job's events, to its end. A stream that breaks gives `{ lost: true }`, and `{ lost: false }` once it is resumed. */
export async function* events(job, signal) {
  for (let lastEventId = "0-0"; ; await pause(1500)) {
    try {
      // EventSource could not send the key.
      const response = await fetchWithKey(url`jobs/${job}/events`, { signal, headers: { "Last-Event-ID": lastEventId } });
      if (response.status === 204) return yield await get(url`jobs/${job}`, signal);
      yield { lost: false };
      for await (const event of parse(response.body)) {
        lastEventId = event.id ?? lastEventId;
        const data = JSON.parse(event.data);
        yield data;
        if (data.finished) return;
      }
    } catch (error) {
      if (signal.aborted || (error.status >= 400 && error.status < 500 && error.status !== 429)) throw error;
    }
    yield { lost: true };
  }
}

async function* parse(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    for (const block of blocks) {
      const event = Object.fromEntries(block.split("\n").map((line) => /^([^:]*):? ?(.*)$/s.exec(line).slice(1)));
      if (event.data) yield event;
    }
  }
}

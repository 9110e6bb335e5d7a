// Calls the service. Paths are relative, so that the console also works under a proxy's prefix.

import { h } from "./dom.js";
import { askForKey, storedKey } from "./key.js";

class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

async function fetchWithKey(path, options = {}) {
  for (;;) {
    const key = storedKey();
    const headers = { ...options.headers, ...(key && { Authorization: `Bearer ${key}` }) };
    const response = await fetch(path, { ...options, headers }).catch((error) => {
      if (error.name === "AbortError") throw error;
      const file = options.body instanceof FormData ? " If a file has changed since you chose it, choose it again." : "";
      throw new ApiError(0, `The service does not answer. Check that it is running, and try again.${file}`);
    });
    if (response.ok) return response;
    const detail = (await response.json().catch(() => null))?.detail ?? `The service answered with ${response.status}.`;
    const retry = response.status === 401 && (key !== storedKey() || (await askForKey(key ? detail : "")));
    if (!retry) throw new ApiError(response.status, detail);
  }
}

/** A template tag that encodes each value: at`models/${name}`. */
export const url = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export const get = async (path, signal) => (await fetchWithKey(path, { signal })).json();

export async function send(method, path, content, signal) {
  const json = content?.constructor === Object;
  const encoded = json ? { body: JSON.stringify(content), headers: { "Content-Type": "application/json" } } : { body: content };
  const response = await fetchWithKey(path, { method, signal, ...encoded });
  return response.status === 204 ? null : response.json();
}

export const post = (path, content, signal) => send("POST", path, content, signal);

/** The items of a list, newest first, and no more than about `limit`. */
export async function list(name, signal, limit = 2000) {
  const items = [];
  for (let path = `/${name}?limit=500`; path && items.length < limit; ) {
    const page = await get(path.slice(1), signal);
    items.push(...page.items);
    path = page.next;
  }
  return items;
}

/** A plain link could not send the key. */
export async function download(path, name) {
  const href = URL.createObjectURL(await (await fetchWithKey(path)).blob());
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** The data of a job's events, to its end. A stream that breaks gives `{ lost: true }`, and is then resumed. */
export async function* events(job, signal) {
  for (let lastEventId = "0-0"; ; await new Promise((resolve) => setTimeout(resolve, 1500))) {
    try {
      // EventSource could not send the key.
      const response = await fetchWithKey(url`jobs/${job}/events`, { signal, headers: { "Last-Event-ID": lastEventId } });
      if (response.status === 204) return yield await get(url`jobs/${job}`, signal);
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

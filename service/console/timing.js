// Work that waits, overlaps or repeats.

const PATIENCE_MILLISECONDS = 15_000;

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Runs `work` for the latest call only, one at a time. `work` is given a test of whether it is still the latest. */
export function latestOnly(work) {
  let calls = 0;
  let running = false;
  return async () => {
    calls++;
    if (running) return;
    running = true;
    try {
      for (let served = 0; served !== calls; ) {
        const call = (served = calls);
        await work(() => call === calls);
      }
    } finally {
      running = false;
    }
  };
}

export function repeat(signal, milliseconds, work) {
  const timer = setInterval(work, milliseconds);
  signal.addEventListener("abort", () => clearInterval(timer));
}

/**
 * Returns a function that runs `update(signal)` now, and then every `milliseconds` until the page is left.
 * `onFailure` is called once for a run of equal failures. A refused key ends it, or its dialog would keep opening.
 */
export function keepFresh(signal, milliseconds, update, onFailure) {
  let timer = 0;
  let failure = null;
  const refresh = latestOnly(async () => {
    clearTimeout(timer);
    if (signal.aborted) return;
    try {
      await update(AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MILLISECONDS)]));
      failure = null;
    } catch (error) {
      if (signal.aborted) return;
      if (error.message !== failure) onFailure(error);
      failure = error.message;
      if ([401, 403].includes(error.status)) return;
    }
    timer = setTimeout(refresh, milliseconds);
  });
  // A browser slows the timers of a tab that is out of sight.
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  return refresh;
}

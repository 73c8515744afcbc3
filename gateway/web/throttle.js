const SHORTEST_REST_MS = 500;
const REST_PER_WORK = 4;

/**
 * A function that starts the work at once if it has rested, and otherwise has it done once more after the rest.
 * Slow work rests for longer, so that however often it is asked for, it takes a small share of the gateway's time.
 * @param {() => Promise<void>} work It must not reject.
 */
export function throttled(work) {
  let busy = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (busy) return;
    busy = true;
    while (wanted) {
      wanted = false;
      const start = performance.now();
      await work();
      const rest = Math.max(SHORTEST_REST_MS, REST_PER_WORK * (performance.now() - start));
      // Work that waited out a lost connection was not slow, hence the cap.
      await new Promise((resolve) => setTimeout(resolve, Math.min(rest, 10 * SHORTEST_REST_MS)));
    }
    busy = false;
  };
}

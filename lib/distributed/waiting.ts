import { setTimeout as sleep } from "node:timers/promises";
import { integerFrom, MAX_DURATION_MS } from "../support/validation/checks.js";

const longestPauseMs = 20;

export const TIMEOUT_CHECKS = { timeoutMs: integerFrom(1, MAX_DURATION_MS) };

export function codedError(code: string, message: string, cause?: unknown): Error {
  return Object.assign(new Error(message, cause === undefined ? {} : { cause }), { code });
}

export function timeoutError(timeoutMs: number, awaited: string, cause?: unknown): Error {
  return codedError("ERR_TIMEOUT", `Timed out after ${timeoutMs} ms waiting for ${awaited}.`, cause);
}

/** Asks until the answer is truthy, and gives it; or gives undefined after `timeoutMs`. */
export async function poll<Answer>(
  timeoutMs: number,
  ask: () => Promise<Answer>,
): Promise<Answer | undefined> {
  const start = performance.now();
  for (;;) {
    const answer = await ask();
    if (answer) return answer;
    const waitedMs = performance.now() - start;
    if (waitedMs >= timeoutMs) return undefined;
    await sleep(Math.min(1 + waitedMs / 16, longestPauseMs));
  }
}

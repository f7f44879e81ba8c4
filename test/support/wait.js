import { setTimeout as sleep } from "node:timers/promises";

const TIMEOUT_MS = 60_000;

/** Polls `getValue`, and resolves with its first truthy result. `description` names the condition in the timeout error. */
export async function waitUntil(description, getValue) {
  for (const deadline = Date.now() + TIMEOUT_MS; Date.now() < deadline; await sleep(25)) {
    const value = await getValue();
    if (value) return value;
  }
  throw new Error(`Timed out after ${TIMEOUT_MS} ms waiting until ${description}.`);
}

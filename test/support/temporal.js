// A real Temporal for tests, from the `temporal` command on PATH, and workers for it.

import { spawn } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startLoggingCommand } from "./command.js";
import { canRun, createStopFunction, findFreePort } from "./server.js";
import { waitUntil } from "./wait.js";

export const hasTemporal = () => canRun("temporal", "--version");

export async function startTemporal() {
  // The developer's own settings must not connect a test to a real account.
  for (const name of Object.keys(process.env)) if (name.startsWith("TEMPORAL_")) delete process.env[name];
  const [directory, port] = [mkdtempSync(join(tmpdir(), "fde-temporal-")), await findFreePort()];
  const args = ["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port, "--log-level", "error"];
  const env = { PATH: process.env.PATH, HOME: directory, TEMPORAL_VERSION_CHECK_DISABLED: "true" };
  const child = spawn("temporal", args, { env, stdio: ["ignore", "pipe", "pipe"] });
  let log = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (log += text)).unref();
  const stop = createStopFunction(child, directory);
  await waitUntil("Temporal starts", () => log.includes(`:${port}`) || child.exitCode !== null);
  if (child.exitCode !== null) throw new Error(`Temporal did not start: ${log}`);
  return { address: `127.0.0.1:${port}`, pid: child.pid, stop };
}

/** Starts `fde worker` with one thread, and waits until it accepts tasks. `events` is its log so far. */
export async function startWorker(dir, args, env) {
  const { child, events, stop } = startLoggingCommand(dir, ["worker", "--threads", "1", ...args], env);
  await waitUntil("a worker starts", () => events.some(({ event }) => event === "started") || child.exitCode !== null);
  if (child.exitCode !== null) throw new Error("A worker did not start.");
  return { events, pid: child.pid, stop };
}

// Helpers shared by the real servers that tests start.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { createServer } from "node:net";

/** Returns true if `program` is installed and succeeds with `args`. */
export const canRun = (program, ...args) => spawnSync(program, args, { stdio: "ignore", timeout: 20_000 }).status === 0;

export async function findFreePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** Returns a function that sends `signal` to `child` and removes `directory`. It also runs when this process exits. */
export function createStopFunction(child, directory, signal = "SIGKILL") {
  const interrupt = () => process.exit(1);
  const stop = () => {
    process.off("exit", stop).off("SIGINT", interrupt).off("SIGTERM", interrupt);
    child.kill(signal);
    rmSync(directory, { recursive: true, force: true, maxRetries: 5 });
  };
  process.on("exit", stop).on("SIGINT", interrupt).on("SIGTERM", interrupt);
  child.unref();
  return stop;
}

export function skipTest(test, title, missingDependency) {
  console.log(`skipped: ${title} (no ${missingDependency})`);
  test.skip(title);
}

/**
 * Returns a function like uvu's `test` for tests that need the server `name`. The first test calls `start`, the others
 * share its result, and its `stop` is called after the last. Each body receives the arguments that `getArguments`
 * returns for the server. Unless `isInstalled()`, each test is reported as skipped.
 */
export function withServer(test, { name, isInstalled, start, getArguments = (server) => [server] }) {
  let serverPromise;
  test.after(async () => (await serverPromise?.catch(() => undefined))?.stop());
  return (title, body) => {
    if (!isInstalled()) return skipTest(test, title, name);
    test(title, async () => {
      serverPromise ??= start();
      await body(...(await getArguments(await serverPromise)));
    });
  };
}

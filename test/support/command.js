// Starts the long-running commands of the built CLI.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

export const REPO = fileURLToPath(new URL("../..", import.meta.url));
export const CLI = join(REPO, "dist/fde.cjs");

/** Starts a command, which is killed when this process exits. `stop` resolves to its exit status. */
export function startCommand(dir, args, env = {}) {
  const child = spawn(process.execPath, [CLI, "-C", dir, ...args], {
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const kill = () => child.kill("SIGKILL");
  // Kill it before its directory is removed, because the removal can fail while it writes there.
  process.prependListener("exit", kill);
  const closed = once(child, "close").finally(() => process.off("exit", kill));
  const stop = (signal = "SIGTERM") => {
    child.kill(signal);
    return closed.then(([status]) => status);
  };
  return { child, closed, stop };
}

/** Starts a command that logs JSON lines, and collects them in `events`. */
export function startLoggingCommand(dir, args, env) {
  const command = { ...startCommand(dir, args, env), events: [] };
  createInterface(command.child.stdout).on("line", (line) => command.events.push(JSON.parse(line)));
  return command;
}

// Launches a real Chromium and the built `fde ui`.

import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { startCommand } from "./command.js";

export const chromiumPath = (process.env.PATH ?? "")
  .split(delimiter)
  .map((directory) => join(directory, "chromium"))
  .find(existsSync);

/** These flags keep Chromium off the network. */
const FLAGS = "gpu quic background-networking component-update sync".split(" ").map((name) => `--disable-${name}`);

export async function launchChromium() {
  if (!chromiumPath) throw new Error("There is no chromium on the PATH.");
  const { chromium } = await import("playwright-core");
  return chromium.launch({ executablePath: chromiumPath, args: [...FLAGS, "--no-first-run"] });
}

/** Serves the project in `dir` on a free port. `stop` resolves to the exit status. */
export async function startUi(dir, args = [], env) {
  const { child, closed, stop } = startCommand(dir, ["ui", "--port", "0", "--json", ...args], env);
  const [output] = await Promise.race([once(child.stdout, "data"), closed]);
  const { url, error } = JSON.parse(output);
  if (!url) throw new Error(`fde ui did not start: ${error ?? output}`);
  return { url, stop };
}

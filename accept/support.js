// The public data and the shop workload are in ../shared, which is read-only.

import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import * as assert from "uvu/assert";
import { REPO } from "../test/support/command.js";
import { writeFile } from "../test/support/directories.js";
import { listFiles } from "../test/support/format.js";
import { runCli } from "../test/support/project.js";

export function getSharedPath(...parts) {
  const path = join(REPO, "..", "shared", ...parts);
  if (!existsSync(path)) throw new Error(`${path} does not exist. "npm run accept" needs the directory ../shared.`);
  return path;
}

/** Unlike `cpSync`, this leaves the copy writable. */
export function copyInto(target, source) {
  for (const name of listFiles(source)) writeFile(join(target, name), readFileSync(join(source, name)));
}

/** Runs `program`, asserts that it succeeds, and returns its standard output. */
export async function runProgram(cwd, program, ...args) {
  const { stdout } = await promisify(execFile)(program, args, { cwd, maxBuffer: 1 << 26 }).catch((error) =>
    assert.unreachable(`${error.message}${error.stdout ?? ""}`),
  );
  return stdout;
}

/** Runs an fde command with --json, asserts that it succeeds, and returns its parsed output. */
export async function runJsonCommand(projectDirectory, ...args) {
  const { status, stdout, stderr } = await runCli(["-C", projectDirectory, "--json", ...args]);
  assert.is(status, 0, stderr);
  return JSON.parse(stdout);
}

export const runShopScript = (name, ...args) =>
  runProgram(REPO, process.execPath, getSharedPath("shop", name), ...args);

/** Writes the shop's project and data to `projectDirectory`. */
export async function generateShop(projectDirectory, size = "tiny") {
  await runShopScript("generate.mjs", projectDirectory, "--size", size);
  copyInto(projectDirectory, getSharedPath("shop/project"));
}

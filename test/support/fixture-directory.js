// Iceberg and Delta metadata, views.sql and a destination's state all depend on absolute paths. The lake in
// test/fixtures/format-1-features is therefore written, and tested in place, at a path that is the same on every machine.
import { cpSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";

export const FEATURES_FIXTURE = fileURLToPath(new URL("../fixtures/format-1-features", import.meta.url));
export const FIXED_DIRECTORY = "/tmp/fde-fixture";

/** A symbolic link whose target is the owner's process id, so that one atomic call both locks and names the owner. */
const LOCK_PATH = `${FIXED_DIRECTORY}.lock`;
const LOCK_TIMEOUT_MS = 300_000;
const LOCK_POLL_INTERVAL_MS = 200;

function removeStaleLock() {
  try {
    process.kill(Number(readlinkSync(LOCK_PATH)), 0);
  } catch (error) {
    if (error.code === "ESRCH") rmSync(LOCK_PATH, { force: true });
  }
}

async function acquireLock() {
  const deadline = Date.now() + LOCK_TIMEOUT_MS;
  while (Date.now() < deadline) {
    try {
      return symlinkSync(String(process.pid), LOCK_PATH);
    } catch (error) {
      if (error.code !== "EEXIST") throw error;
    }
    removeStaleLock();
    await setTimeout(LOCK_POLL_INTERVAL_MS);
  }
  throw new Error(`Timed out after ${LOCK_TIMEOUT_MS} ms waiting for the lock ${LOCK_PATH}.`);
}

/** Copies the fixture to `FIXED_DIRECTORY` for the duration of `callback`, with other processes locked out. */
export async function withFixedDirectory(callback) {
  const removeDirectory = () => rmSync(FIXED_DIRECTORY, { recursive: true, force: true });
  await acquireLock();
  try {
    removeDirectory();
    cpSync(FEATURES_FIXTURE, FIXED_DIRECTORY, { recursive: true });
    return await callback(FIXED_DIRECTORY);
  } finally {
    removeDirectory();
    rmSync(LOCK_PATH);
  }
}

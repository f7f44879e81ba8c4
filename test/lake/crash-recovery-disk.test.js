import { execFile, spawnSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { test } from "uvu";
import { defineCrashRecoveryTests } from "../support/crash-recovery.js";
import { createProjectDirectory } from "../support/project.js";

defineCrashRecoveryTests(test, "disk", createProjectDirectory);

const FULL_DISK_TITLE = "a disk that fills at any point of a run causes a one-line error and no data loss";
/** Returns arguments for `unshare` that run `command` with a private 1 MB tmpfs mounted at `directory`. */
const buildUnshareArguments = (directory, ...command) => [
  "-rm",
  "sh",
  "-c",
  'mount -t tmpfs -o size=1m none "$0" && exec "$@"',
  directory,
  ...command,
];

if (spawnSync("unshare", buildUnshareArguments(createProjectDirectory(), "true")).status === 0) {
  test(FULL_DISK_TITLE, async () => {
    const [directory, script] = [createProjectDirectory(), fileURLToPath(new URL("full-disk.js", import.meta.url))];
    await promisify(execFile)(
      "unshare",
      buildUnshareArguments(directory, process.execPath, "--import", "tsx", script, directory),
    );
  });
} else {
  // Not `test.skip`, which fails CI: many runners may not mount anything.
  console.log(`skipped: ${FULL_DISK_TITLE} (cannot mount a tmpfs)`);
}

test.run();

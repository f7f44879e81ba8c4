// Builds the example project from generated data, and queries it.
import { spawnSync } from "node:child_process";
import "./generate.js";

function runFde(...args) {
  console.log(`\n$ fde ${args.map((arg) => (arg.includes(" ") ? `"${arg}"` : arg)).join(" ")}`);
  const { status } = spawnSync(process.execPath, ["dist/fde.cjs", ...args], { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}

runFde("backfill", "--from", "2022-12-01");
runFde("query", "FROM arr_v2_latest ORDER BY arr DESC");

// Times SQLMesh and dbt on the shop, if they are on the PATH.
import { execFileSync, spawnSync } from "node:child_process";
import { getMedian, getShopPath, printHeading, printResult, REPO } from "./measure.js";

const PEERS = ["sqlmesh", "dbt"];

/** For each fde step: its name in peers/time.sh, and the target speedup over the faster peer. */
const STEPS = {
  full: ["full", 2],
  "nothing to do": ["no-op", 4],
  "next day": ["next", 3],
  "late file": ["late", 3],
  arr_v2: ["v2", 3],
};

/** Times one round, and returns the results keyed by `"<peer> <step>"`. */
export function timePeers(dataDirectory) {
  if (!PEERS.some((peer) => spawnSync("which", [peer]).status === 0)) return {};
  const lines = execFileSync("bash", [getShopPath("peers/time.sh"), dataDirectory], { cwd: REPO, encoding: "utf8" })
    .trim()
    .split("\n");
  const parseEntry = ([peer, step, seconds, kib]) => [
    `${peer} ${step}`,
    { seconds: Number(seconds), peakMiB: kib / 1024 },
  ];
  return Object.fromEntries(lines.map((line) => parseEntry(line.split(" "))));
}

export function printPeerComparison(rounds) {
  if (Object.keys(rounds[0].peers).length > 0) printHeading("Beside the peers. Ratios are to the faster one.");
  for (const [step, [peerStep, targetSpeedup]] of Object.entries(STEPS)) {
    const peerTimes = PEERS.filter((peer) => rounds[0].peers[`${peer} ${peerStep}`]).map((peer) => {
      // The peers build into a DuckDB file, so their full build also includes the export to Parquet.
      const getTotalTime = ({ peers: { [`${peer} ${peerStep}`]: time, [`${peer} export`]: exportTime } }) =>
        step === "full" ? { ...time, seconds: time.seconds + exportTime.seconds } : time;
      const time = getMedian(rounds.map(getTotalTime));
      printResult(`${step}: ${peer}`, time);
      return time;
    });
    const [fastestPeer] = peerTimes.toSorted((a, b) => a.seconds - b.seconds);
    if (fastestPeer)
      printResult(
        `${step}: fde`,
        getMedian(rounds.map((round) => round[step])),
        fastestPeer,
        Number((1 / targetSpeedup).toFixed(3)),
      );
  }
}

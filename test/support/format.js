// A reader of lakes on disk that follows docs/lake-format.md, and shares no code with fde.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import * as assert from "uvu/assert";

/** Lists the relative paths of all files below `directory`, sorted. */
export const listFiles = (directory) =>
  (existsSync(directory) ? readdirSync(directory, { recursive: true }) : [])
    .filter((key) => statSync(join(directory, key)).isFile())
    .sort();

/** Reads commit `seq`, by default the last: main's objects by published key, and the raw copies of all branches. */
export function readLake(lake, seq = listFiles(join(lake, "_fde/log")).length) {
  if (seq === 0) return { seq, oldest: 1, objects: {}, rawFiles: [] };
  const readText = (key) => readFileSync(join(lake, "_fde", key), "utf8");
  const readDocument = (ref) => {
    const [pack, hash] = ref.split("/");
    const json = new RegExp(`^${hash} (.*)$`, "m").exec(readText(`meta/${pack}.txt`))[1];
    assert.is(createHash("sha256").update(json).digest("hex").slice(0, 32), hash);
    return JSON.parse(json);
  };
  const { format, root } = JSON.parse(readText(`log/${String(seq).padStart(10, "0")}.json`));
  assert.ok(format <= 2, `commit ${seq} has format ${format}`);
  const { branches, ledger, oldest = 1 } = readDocument(root);
  const objects = {};
  for (const [table, ref] of Object.entries(branches.main?.tables ?? {})) {
    const { chunks, owner } = readDocument(ref);
    for (const [label, { object }] of Object.values(chunks).flatMap((chunk) =>
      Object.entries(readDocument(chunk).partitions),
    )) {
      const partitionPath = label === "all" ? "" : `ds=${label.replace("T", "/hour=")}/`;
      if (object && !owner) objects[`${table}/${partitionPath}data.parquet`] = object;
    }
  }
  const rawFiles = ledger.flatMap(readDocument).flatMap(({ raw, hash }) => (raw ? [[raw, hash]] : []));
  return { seq, oldest, objects, rawFiles };
}

import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { Engine } from "../../src/engine/engine.ts";
import { computeHash } from "../../src/util/hash.ts";
import { listFiles } from "./format.js";

const isFile = (path) => fs.statSync(path, { throwIfNoEntry: false })?.isFile();

function mapStrings(value, transform) {
  if (typeof value === "string") return transform(value);
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, transform));
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, mapStrings(item, transform)]));
}

/**
 * Makes this process run each statement once, and then replay its rows and files, because DuckDB takes most of a small
 * run's time. The replay is exact, because a lake's files are named by their hashes. A statement whose input file is
 * missing is really run, and fails.
 */
export function replayStatements() {
  const recordings = new Map();
  const { queryRows: originalQueryRows, run } = Engine.prototype;
  Engine.prototype.run = function (sql) {
    return sql.startsWith("COPY") ? this.queryRows(sql) : run.call(this, sql);
  };
  Engine.prototype.queryRows = async function (sql) {
    // A file or a directory.
    const target = /\) TO '([^']+)'/.exec(sql)?.[1] ?? "";
    const key = sql
      .replace(target, "")
      .replace(/([0-9a-f]{32})_[0-9a-f]{16}/g, "$1")
      .replace(/(?<=')\/[^']+\/_fde\/tmp\/[^']+/g, (path) =>
        isFile(path) ? computeHash(fs.readFileSync(path)) : path,
      );
    const inputs = sql.match(/(?<=')\/[^']+\/_fde\/(objects|raw)\/[^']+/g) ?? [];
    const recording = inputs.every(fs.existsSync) && recordings.get(key);
    if (!recording) {
      const rows = await originalQueryRows.call(this, sql);
      const files = (isFile(target) ? [""] : listFiles(target)).map((name) => [
        name,
        fs.readFileSync(join(target, name)),
      ]);
      recordings.set(key, { rows, files, target });
      return rows;
    }
    for (const [name, bytes] of recording.files) {
      fs.mkdirSync(dirname(join(target, name)), { recursive: true });
      fs.writeFileSync(join(target, name), bytes);
    }
    return mapStrings(recording.rows, (text) => text.replace(recording.target, target));
  };
}

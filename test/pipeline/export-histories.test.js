// Random histories of jobs that write dated directories. The oracle is the list of rows that each day has at the source.

import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { getCaseCount } from "../support/cases.js";
import { createTestProject, expectSuccess, formatDay, listDays, toCsv, toSchemaFile } from "../support/project.js";
import { createSeededRandom } from "../support/random.js";

const SEED = Number(process.env.FDE_SEED ?? 20240301);
const ROUND_COUNT = 5;
/** Each day has an independent history, so that one run checks many. */
const DAYS = listDays(1, 12);
const GLOB = '"in/dt={ds}/*"';
const COLUMNS = 'columns: { n: "int", at: "date" }';
const TABLES = {
  replaced: `event("replaced", { time: "at", ${COLUMNS}, source: files(${GLOB}, { onChange: "replace" }) })`,
  latest: `event("latest", { time: "at", mode: "snapshot", ${COLUMNS}, source: files(${GLOB}) })`,
  dump: `entity("dump", { mode: "snapshot", ${COLUMNS}, source: files(${GLOB}) })`,
};

/** One dated directory of the source system. Each action returns a function that completes it, after a possible run. */
class ExportDirectory {
  /** The rows that the day should have. */
  rows = [];
  /** The file names of each job that has not expired, oldest first. */
  #jobs = [];
  #jobCount = 0;

  constructor(project, day, draw) {
    Object.assign(this, { project, day, draw, directory: `in/dt=${formatDay(day)}/`, isHive: day % 3 === 0 });
  }

  #write(name, content) {
    this.project.write({ [this.directory + name]: content });
  }

  #getPath(name) {
    return join(this.project.dir, this.directory, name);
  }

  #formatPartName(index) {
    const copySuffix = this.#jobs.length > 0 ? `_copy_${this.#jobCount}` : "";
    const jobId = `${String(this.draw(1e8)).padStart(8, "0")}-aaaa-4bbb-8ccc-000000000000`;
    this.jobId = index === 0 ? jobId : this.jobId;
    return this.isHive ? `00000${index}_0${copySuffix}` : `part-0000${index}-${this.jobId}-c000.csv`;
  }

  append() {
    // A job that writes to an empty directory defines the whole day.
    if (this.#jobs.length === 0) this.rows = [];
    this.#jobCount++;
    // Few distinct values make equal parts common, both within a job and between jobs.
    const parts = listDays(0, this.draw(3)).map((index) => ({ name: this.#formatPartName(index), n: this.draw(3) }));
    const writePart = ({ name, n }) => this.#write(name, toCsv("n,at", `${n},${formatDay(this.day)}`));
    const earlyParts = parts.splice(0, this.draw(parts.length));
    this.#jobs.push([...earlyParts, ...parts].map(({ name }) => name));
    this.rows.push(...[...earlyParts, ...parts].map(({ n }) => n));
    if (this.draw(2)) this.#write("_temporary/0/task/part", "x");
    earlyParts.forEach(writePart);
    return () => {
      parts.forEach(writePart);
      rmSync(this.#getPath("_temporary"), { recursive: true, force: true });
      this.#write("_SUCCESS", "");
    };
  }

  overwrite() {
    rmSync(this.#getPath(""), { recursive: true, force: true });
    this.#jobs = [];
    return this.append();
  }

  /** Compresses or decompresses one file. Both names exist until it completes. */
  recompress() {
    const names = this.#jobs[this.draw(this.#jobs.length || 1)];
    if (!names) return () => {};
    const index = this.draw(names.length);
    const [name, bytes] = [names[index], readFileSync(this.#getPath(names[index]))];
    names[index] = name.endsWith(".gz") ? name.slice(0, -3) : `${name}.gz`;
    this.#write(names[index], name.endsWith(".gz") ? gunzipSync(bytes) : gzipSync(bytes));
    return () => this.#write(name, null);
  }

  expire() {
    for (const name of this.#jobs.shift() ?? []) if (existsSync(this.#getPath(name))) this.#write(name, null);
    return () => {};
  }
}

for (const caseIndex of listDays(1, getCaseCount(1, 20))) {
  test(`tables have the source's rows after overwrites, appends, compression and expiry (case ${caseIndex})`, async () => {
    const draw = createSeededRandom(`${SEED} ${caseIndex}`);
    const project = await createTestProject(
      { "schemas/t.ts": toSchemaFile(...Object.values(TABLES)) },
      { now: formatDay(13) },
    );
    const directories = DAYS.map((day) => new ExportDirectory(project, day, draw));
    const histories = DAYS.map(() => []);
    for (const round of listDays(0, ROUND_COUNT)) {
      const completions = directories.flatMap((directory, index) => {
        const action =
          round === 0 ? "append" : ["overwrite", "overwrite", "append", "recompress", "recompress", "expire"][draw(6)];
        const complete = directory[action]();
        const isInterrupted = round > 0 && draw(2) === 0;
        histories[index].push(isInterrupted ? `interrupted ${action}` : action);
        if (!isInterrupted) complete();
        return isInterrupted ? [complete] : [];
      });
      await project.run();
      for (const complete of completions) complete();
      await expectSuccess(project.run());
      for (const table of Object.keys(TABLES)) {
        const rows = await project.rows(`SELECT day(ds::DATE)::INT, n FROM ${table} ORDER BY ALL`);
        for (const [index, { day, rows: expected }] of directories.entries()) {
          const actual = rows.flatMap(([rowDay, n]) => (rowDay === day ? [n] : []));
          assert.equal(actual, expected.toSorted(), `${table} on day ${day}, after: ${histories[index].join(", ")}`);
        }
      }
    }
    assert.is((await project.run()).commit, null);
    assert.equal((await project.verify({ recompute: true })).findings, []);
  });
}

test.run();

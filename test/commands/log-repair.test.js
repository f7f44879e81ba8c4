import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { FdeError } from "../../src/util/errors.ts";
import { createLakeWithTwoCommits, getLakePath, listKeys, queryTotals, replaceLakeFile } from "../lake/support.js";
import { createTestProject, expectError, expectSuccess, toConfigFile, toSchemaFile } from "../support/project.js";
import { interceptStore, isWrite } from "../support/stores.js";
import { assertPublished } from "../support/table-formats.js";
import { createDailySalesFiles, defineSales, totals } from "../support/tables.js";

const ALL_FORMATS = { "fde.config.ts": toConfigFile({ publish: ["hive", "iceberg", "delta"] }) };
const getLogKey = (seq) => `_fde/log/${String(seq).padStart(10, "0")}.json`;
const readEntry = (project, seq) => readFileSync(getLakePath(project, getLogKey(seq)), "utf8");
const getHeadSeq = async (project) => (await project.log({ limit: 1 }))[0].commit;

/** Empties entry `seq`, and removes its copy from its pack, as if release 0.1.0 had written it. */
function destroyEntry(project, seq) {
  const packKey = `_fde/meta/${JSON.parse(readEntry(project, seq)).root.split("/")[0]}.txt`;
  replaceLakeFile(project, packKey, (bytes) => bytes.toString().replace(/^\w+ \{"entry":.*\n/m, ""));
  replaceLakeFile(project, getLogKey(seq), () => "");
}

async function repairLake(project, options) {
  const { findings, logRepairs } = await project.verify({ repair: true, ...options });
  assert.equal(findings, []);
  return logRepairs;
}

test("a truncated, empty or corrupt entry is recovered byte for byte, and the error names the repair", async () => {
  const project = await createLakeWithTwoCommits();
  const corruptions = [(text) => text.slice(0, 40), () => "", (text) => "\0".repeat(text.length), () => "{}"];
  for (const corruptText of corruptions) {
    const seq = await getHeadSeq(project);
    const entry = readEntry(project, seq);
    replaceLakeFile(project, getLogKey(seq), () => corruptText(entry));
    assert.match((await expectError(project.run())).message, /json is corrupt. Run "fde verify --repair"/);
    assert.match((await repairLake(project))[0].message, /Recovered commit.*Nothing is lost/);
    assert.equal([readEntry(project, seq), await queryTotals(project)], [entry, [11, 20, 3]]);
  }
  const entries = [1, 6].map((seq) => readEntry(project, seq));
  replaceLakeFile(project, getLogKey(1), () => "");
  replaceLakeFile(project, getLogKey(6), () => entries[1].replace(/."}$/, 'x"}'));
  await repairLake(project);
  assert.equal([readEntry(project, 1), readEntry(project, 6)], entries);
  assert.equal([await repairLake(project), await getHeadSeq(project)], [undefined, 7]);
});

test("a commit that cannot be recovered is undone in every format and destination, and the repair says what is lost", async () => {
  const project = await createTestProject({
    ...ALL_FORMATS,
    "schemas/all.ts": toSchemaFile(defineSales('destinations: [toFiles("out/{ds}.csv")]')),
    ...createDailySalesFiles([1]),
  });
  await expectSuccess(project.run());
  project.write({
    "schemas/more.ts": toSchemaFile(totals),
    ...createDailySalesFiles([2]),
  });
  await expectSuccess(project.run());
  destroyEntry(project, 2);
  const [{ recovered, message }] = await repairLake(project);
  assert.not.ok(recovered);
  assert.match(message, /state of commit 1.*sales and totals.*delivery of landing\/sales\/2024-01-02.csv/);
  assert.equal(Object.keys(project.published()), ["sales/ds=2024-01-01/data.parquet"]);
  assert.equal(
    listKeys(project, "../out").filter((key) => key.endsWith(".csv")),
    ["../out/2024-01-01.csv"],
  );
  await assertPublished(getLakePath(project), ["sales"]);
  assert.match((await expectError(queryTotals(project, { at: 2 }))).message, /Commit 2 is lost/);
  await project.gc({ retention: "0h" });
  await expectSuccess(project.run());
  assert.equal([await queryTotals(project), (await project.verify()).findings], [[1, 2], []]);
});

test("losing a commit undoes no erasure, and makes no collected commit readable", async () => {
  const project = await createLakeWithTwoCommits();
  await project.erase("id", "8");
  destroyEntry(project, await getHeadSeq(project));
  await repairLake(project);
  assert.match((await expectError(queryTotals(project, { at: 2 }))).message, /gc has removed/);
  // The erasure of a value that has not been delivered yet is a single commit.
  await project.erase("id", "4");
  destroyEntry(project, await getHeadSeq(project));
  assert.match((await repairLake(project))[0].message, /Erasures stay in force/);
  project.write(createDailySalesFiles([4, 5]));
  await expectSuccess(project.backfill());
  await project.gc({ retention: "0h" });
  assert.equal((await project.rows("SELECT id FROM sales ORDER BY id")).flat(), [1, 3, 5, 9]);
});

test("a repair that crashes or is overtaken at any write ends with one consistent head", async () => {
  const project = await createLakeWithTwoCommits();
  destroyEntry(project, 2);
  const [lake, savedLake] = [getLakePath(project), getLakePath(project, "../saved")];
  cpSync(lake, savedLake, { recursive: true });
  for (const isCrash of [true, false]) {
    for (let targetIndex = 0; targetIndex < 7; targetIndex++) {
      rmSync(lake, { recursive: true });
      cpSync(savedLake, lake, { recursive: true });
      let writeCount = 0;
      const wrapStore = interceptStore(async (name, perform) => {
        const offset = isWrite(name) ? writeCount++ - targetIndex : -1;
        if (isCrash && offset >= 0) throw new FdeError("system", "a crash");
        if (offset === 0) await repairLake(project).then(() => expectSuccess(project.run()));
        return perform();
      });
      const repair = project.verify({ repair: true, wrapStore });
      await (isCrash ? expectError(repair).then(() => repairLake(project)) : repair);
      const expected = isCrash ? [1, 3] : [11, 20, 3];
      assert.equal([(await queryTotals(project)).filter(Boolean), (await project.verify()).findings], [expected, []]);
    }
  }
});

test("a truncated entry of a newer format is not repaired", async () => {
  const project = await createLakeWithTwoCommits();
  writeFileSync(getLakePath(project, getLogKey(3)), '{"format":99,"se');
  assert.match((await expectError(project.verify({ repair: true }))).message, /Upgrade fde/);
});

test.run();

import { test } from "uvu";
import * as assert from "uvu/assert";
import { startUi } from "../support/browser.js";
import { withMinio } from "../support/minio.js";
import { createTestProject, toConfigFile, toCsv, toSchemaFile } from "../support/project.js";
import { interceptStore } from "../support/stores.js";
import { waitUntil } from "../support/wait.js";
import { fetchResponse, NOW } from "./support.js";

withMinio(test)("on S3, an active run is reported, and the console reads its commit", async (minio) => {
  const project = await createTestProject({
    "fde.config.ts": toConfigFile({ lake: `s3://${await minio.newBucket()}/lake` }),
    "schemas/tables.ts": toSchemaFile(`event("e", { time: "at", columns: { at: "date" }, source: files("e.csv") })`),
    "e.csv": toCsv("at", "2024-01-01", "2024-01-02", "2024-01-02"),
  });
  const ui = await startUi(project.dir, ["--now", NOW]);
  const callApi = (method, body) => fetchResponse(ui.url, method, body);
  let activity;
  // Block the run just before its commit, until the UI reports it.
  const pauseBeforeCommit = interceptStore(async (name, perform) => {
    if (name === "create")
      activity ??= await waitUntil("the run shows", async () => (await callApi("status")).activity);
    return perform();
  });
  await project.backfill({ now: NOW, wrapStore: pauseBeforeCommit });
  assert.equal(activity, { tables: [{ table: "e", built: 2, rows: 3 }] });
  await waitUntil("the commit shows", async () => (await callApi("status")).commit);
  assert.is((await callApi("status")).activity, null);
  assert.equal((await callApi("query", { sql: "SELECT count(*) FROM e WHERE ds = '2024-01-02'" })).rows, [["2"]]);
  await ui.stop();
});

test.run();

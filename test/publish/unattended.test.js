import { GetObjectCommand, ListObjectsV2Command } from "@aws-sdk/client-s3";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { startLoggingCommand } from "../support/command.js";
import { hasMinio, startMinio } from "../support/minio.js";
import { hasPostgres, startPostgres } from "../support/postgres.js";
import { createTestProject, expectSuccess, toConfigFile, toCsv, toSchemaFile } from "../support/project.js";
import { withServer } from "../support/server.js";
import { waitUntil } from "../support/wait.js";

const testWithServers = withServer(test, {
  name: "MinIO or PostgreSQL",
  isInstalled: () => hasMinio() && hasPostgres(),
  async start() {
    const [minio, server] = await Promise.all([startMinio(), startPostgres()]);
    Object.assign(process.env, minio.env);
    return { minio, server, stop: () => Promise.all([minio.stop(), server.stop()]) };
  },
});

const DAY_MS = 86_400_000;
const formatDaysAgo = (dayCount) => new Date(Date.now() - dayCount * DAY_MS).toISOString().slice(0, 10);

const findRunEvent = ({ events }) => events.find(({ event }) => event === "ran");

testWithServers(
  "a scheduler that is killed while exporting a snapshot completes the export when restarted",
  async ({ minio, server }) => {
    const [app, mart, Bucket] = [await server.newDatabase(), await server.newDatabase(), await minio.newBucket()];
    Object.assign(process.env, { FDE_APP_URL: app.url, FDE_MART_URL: mart.url });
    const users = `entity("users", { mode: "snapshot", key: "id", columns: { id: "int", plan: "varchar" },
    source: postgres({ url: process.env.FDE_APP_URL, table: "users" }),
    destinations: [toPostgres({ url: process.env.FDE_MART_URL, table: "users", key: "id" }), toFiles("s3://${Bucket}/out/{ds}.csv")] })`;
    const project = await createTestProject({
      "fde.config.ts": toConfigFile({ start: formatDaysAgo(5), lake: `s3://${Bucket}/lake` }),
      "schemas/t.ts": toSchemaFile(users),
    });
    const readMartRows = async () => (await mart.sql("SELECT id, plan FROM users ORDER BY id")).rows.map(Object.values);
    const schedulers = [];
    const startScheduler = () => schedulers[schedulers.push(startLoggingCommand(project.dir, ["schedule"])) - 1];
    try {
      await app.sql("CREATE TABLE users AS SELECT * FROM (VALUES (1, 'free'), (2, 'free')) AS t (id, plan)");
      await expectSuccess(project.run({ now: formatDaysAgo(2), capture: true }));
      await app.sql(
        "DELETE FROM users WHERE id = 1; UPDATE users SET plan = 'paid'; INSERT INTO users VALUES (3, 'new')",
      );

      // Block the scheduler inside its transaction, after it has committed the snapshot to the lake.
      const blocker = await mart.connect();
      await blocker.query("BEGIN; SELECT FROM users WHERE id = 2 FOR UPDATE");
      const first = startScheduler();
      const isWaiting = async () => (await mart.sql("SELECT FROM pg_locks WHERE NOT granted")).rowCount > 0;
      await waitUntil("the scheduler waits for the lock", async () => findRunEvent(first) ?? isWaiting());
      assert.not(findRunEvent(first));
      await first.stop("SIGKILL");
      await blocker.query("COMMIT");
      assert.equal(await readMartRows(), [
        [1, "free"],
        [2, "free"],
      ]);

      await app.sql("INSERT INTO users VALUES (4, 'after the snapshot')");
      const second = startScheduler();
      const { ok, commit } = await waitUntil("the scheduler has run", () => findRunEvent(second));
      assert.equal([ok, commit], [true, null]);
      const expected = [
        [2, "paid"],
        [3, "new"],
      ];
      assert.equal(await project.rows("SELECT id, plan FROM users_latest ORDER BY id"), expected);
      assert.equal(await readMartRows(), expected);
      const { Contents } = await minio.client.send(
        new ListObjectsV2Command({ Bucket, Prefix: "out/", Delimiter: "/" }),
      );
      assert.equal(
        Contents.map(({ Key }) => Key),
        [3, 1].map((dayCount) => `out/${formatDaysAgo(dayCount)}.csv`),
      );
      const { Body } = await minio.client.send(new GetObjectCommand({ Bucket, Key: Contents[1].Key }));
      assert.is(
        await Body.transformToString(),
        toCsv(
          "id,plan,ds",
          expected.map((row) => `${row},${formatDaysAgo(1)}`),
        ),
      );
    } finally {
      await Promise.all(schedulers.map(({ stop }) => stop("SIGKILL")));
    }
  },
);

test.run();

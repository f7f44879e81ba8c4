import { test } from "uvu";
import * as assert from "uvu/assert";
import { withPostgres } from "../support/postgres.js";
import { createTestProject, expectSuccess, toSchemaFile } from "../support/project.js";

const postgresTest = withPostgres(test);

function createProject({ url }, table) {
  process.env.FDE_TEST_URL = url;
  return createTestProject({ "schemas/t.ts": toSchemaFile(table) });
}

postgresTest("a pull that fails midway with SQLSTATE 40001 is retried, and repeats no row", async (db) => {
  // A read-only transaction cannot record its attempt, so the function fails until the server has counted a rollback.
  await db.sql(`CREATE FUNCTION check_row(n int) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
      IF n = 5000 AND NOT EXISTS (
        SELECT FROM pg_stat_database WHERE datname = current_database() AND xact_rollback > 0
      ) THEN RAISE serialization_failure; END IF;
      RETURN n;
    END $$`);
  const project = await createProject(
    db,
    `entity("t", { mode: "static", columns: { n: "int" },
      source: postgres({ url: process.env.FDE_TEST_URL, query: "SELECT check_row(n) AS n FROM generate_series(1, 5000) n" }) })`,
  );
  expectSuccess(await project.run());
  assert.match((await project.cli("query", "SELECT count(*) || ' rows' FROM t")).stdout, "5000 rows");
});

postgresTest("a send is retried after SQLSTATE 40001 and 40P01, and writes each row once", async (db) => {
  const project = await createProject(
    db,
    `model("m", { grain: "all", sql: "SELECT 1 AS n", destinations: [toPostgres({ url: process.env.FDE_TEST_URL, table: "m" })] })`,
  );
  // The first attempt fails in its COPY, and the second in its COMMIT.
  await db.sql(`CREATE TABLE m (n int); CREATE SEQUENCE calls;
    CREATE FUNCTION raise_conflict() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      CASE nextval('calls') WHEN 1 THEN RAISE deadlock_detected; WHEN 3 THEN RAISE serialization_failure; ELSE END CASE;
      RETURN NEW;
    END $$;
    CREATE TRIGGER on_copy BEFORE INSERT ON m FOR EACH ROW EXECUTE FUNCTION raise_conflict();
    CREATE CONSTRAINT TRIGGER on_commit AFTER INSERT ON m INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION raise_conflict()`);
  expectSuccess(await project.run());
  assert.equal((await db.sql("SELECT n, last_value::int AS calls FROM m, calls")).rows, [{ n: 1, calls: 5 }]);
});

test.run();

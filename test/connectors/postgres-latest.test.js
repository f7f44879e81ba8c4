import { test } from "uvu";
import * as assert from "uvu/assert";
import { withPostgres } from "../support/postgres.js";
import { createTestProject, expectSuccess, toSchemaFile } from "../support/project.js";
import { createDailySalesFiles, createSalesFile, defineSales } from "../support/tables.js";

const postgresTest = withPostgres(test);

function defineSchema(url, tables, valueSql = "amount") {
  const destinations = tables.map((table) => `toPostgres(${JSON.stringify({ url, table })})`);
  const model = `model("large", { sql: "SELECT ${valueSql} AS value FROM sales WHERE amount < 100", destinations: [${destinations}] })`;
  return { "schemas/all.ts": toSchemaFile(defineSales(), model) };
}

async function sendFiles(project, files) {
  project.write(files);
  await expectSuccess(project.run());
}

const selectValues = async (sql, relation) =>
  (await sql(`SELECT value::text FROM ${relation} ORDER BY 1`)).rows.map(({ value }) => value);

postgresTest("the view has the newest partition's rows, through type changes and DROP TABLE", async ({ url, sql }) => {
  const project = await createTestProject(defineSchema(url, ["mart.t"]));
  await sendFiles(project, createDailySalesFiles([1, 2]));
  assert.equal(await selectValues(sql, "mart.t_latest"), ["2"]);
  await sendFiles(project, { "landing/sales/3.csv": createSalesFile([3, 3, 300]) });
  assert.equal(await selectValues(sql, "mart.t_latest"), []);
  await project.rollback(1);
  assert.equal(await selectValues(sql, "mart.t_latest"), ["2"]);
  await sendFiles(project, { ...defineSchema(url, ["mart.t"], "amount * 0.5"), ...createDailySalesFiles([5]) });
  assert.equal(await selectValues(sql, "mart.t_latest"), ["2.5"]);
  await sql("DROP TABLE mart.t");
  await sendFiles(project, {});
  assert.equal(await selectValues(sql, "mart.t_latest"), ["2.5"]);
});

postgresTest("the view yields its name to a user's object and to another destination", async ({ url, sql }) => {
  await sql("CREATE VIEW a_latest AS SELECT 7 AS value");
  const project = await createTestProject(defineSchema(url, ["a", "b"]));
  await sendFiles(project, createDailySalesFiles([1, 2]));
  await sendFiles(project, { ...defineSchema(url, ["a", "b", "b_latest"]), ...createDailySalesFiles([3]) });
  await sendFiles(project, createDailySalesFiles([4]));
  assert.equal(await selectValues(sql, "a_latest"), ["7"]);
  assert.equal(await selectValues(sql, "b_latest"), ["1", "2", "3", "4"]);
});

postgresTest("a role needs no new privilege to send, and the table's privilege to read", async ({ name, url, sql }) => {
  const project = await createTestProject(defineSchema(url, ["a", "b"]));
  await sendFiles(project, createDailySalesFiles([1]));
  await sql(`CREATE ROLE ${name} LOGIN PASSWORD 'secret'; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
    DROP VIEW b_latest; SET ROLE ${name}`);
  assert.match(await selectValues(sql, "a_latest").catch(({ message }) => message), /permission denied for table a/);
  await sql(`RESET ROLE; GRANT SELECT, INSERT, DELETE ON a, b, _fde_destinations TO ${name}; SET ROLE ${name}`);
  const roleUrl = url.replace(/postgres:\w+@/, `${name}:secret@`);
  await sendFiles(project, { ...defineSchema(roleUrl, ["a", "b"]), ...createDailySalesFiles([2]) });
  assert.equal([await selectValues(sql, "a_latest"), await selectValues(sql, "b")], [["2"], ["1", "2"]]);
});

test.run();

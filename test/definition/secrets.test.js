import { readFileSync } from "node:fs";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { redactMessage } from "../../src/definition/secrets/redact.ts";
import { getLakePath, listKeys } from "../lake/support.js";
import { createTestProject, expectError, expectSuccess, toSchemaFile } from "../support/project.js";
import { createDailySalesFiles, defineSales } from "../support/tables.js";

const ENVIRONMENT = {
  FDE_TEST_GEOCODER: "plantedGeocoder",
  FDE_TEST_API_TOKEN: "planted/token+1",
  FDE_TEST_DATABASE: "postgres://me:planted%40pw@127.0.0.1:1/shop",
  FDE_TEST_SALT: "planted's salt",
  FDE_TEST_MINIMUM: "1",
};

test.before(() => void Object.assign(process.env, ENVIRONMENT));
test.after(() => {
  for (const name of Object.keys(ENVIRONMENT)) delete process.env[name];
});

const findLeakingKeys = (project) =>
  listKeys(project).filter((key) => /planted/i.test(readFileSync(getLakePath(project, key), "latin1")));

const defineFailingMap = (name, messageSource) =>
  `model("${name}", { from: "sales", stages: [map({ reads: "id", columns: { x: "int" }, fn: () => { throw new Error(${messageSource}); } })] })`;

test("no byte of the lake and no hook receives a secret from a failing function, query, assertion or hook", async () => {
  const project = await createTestProject({
    "fde.config.ts": `import { appendFileSync } from "node:fs";
      const fail = () => { throw new Error("no " + process.env.FDE_TEST_GEOCODER); };
      const record = (run) => appendFileSync(import.meta.dirname + "/lake/hook.json", JSON.stringify(run));
      export default { start: "2024-01-01", publish: ["hive", "iceberg", "delta"], hooks: { beforeRun: fail, onFailure: fail, afterRun: record } };`,
    "token.txt": "plantedInFile\n",
    "schemas/all.ts": `import { readFileSync } from "node:fs";
      const fileToken = readFileSync(import.meta.dirname + "/../token.txt", "utf8").trim();
      const salt = process.env.FDE_TEST_SALT.replaceAll("'", "''");
      ${toSchemaFile(
        defineSales(),
        defineFailingMap("by_name", '"401 for " + process.env.FDE_TEST_GEOCODER'),
        defineFailingMap("encoded", '"401 for " + encodeURIComponent(process.env.FDE_TEST_API_TOKEN)'),
        defineFailingMap("password", '"denied " + decodeURIComponent(new URL(process.env.FDE_TEST_DATABASE).password)'),
        defineFailingMap("literal", '"GET https://api.test/v1?key=plantedLiteral, Bearer plantedBearer"'),
        defineFailingMap("from_file", '"401 for " + fileToken'),
        'model("cast_error", { sql: "SELECT (\'" + salt + "\' || id)::INT AS n FROM sales" })',
        `event("pulled", { time: "at", columns: { at: "timestamp" },
          source: rows(async function* () { throw new Error("no", { cause: process.env.FDE_TEST_API_TOKEN }); }) })`,
      )}`,
    ...createDailySalesFiles([1]),
  });
  const { problems } = await project.run({ now: "2024-01-03" });
  assert.is(new Set(problems.map(({ table }) => table)).size, 7);
  assert.match(problems.find(({ table }) => table === "by_name").message, "401 for [FDE_TEST_GEOCODER]");
  assert.not.match(JSON.stringify(problems), /planted/);
  assert.ok(listKeys(project).includes("hook.json"));
  assert.equal(findLeakingKeys(project), []);
});

test("a view whose SQL has a secret is refused, and the same model as a table stores only its rows", async () => {
  const createSchema = (materialize) => ({
    "schemas/all.ts": toSchemaFile(
      defineSales(),
      `model("hashed", { materialize: ${materialize},
        sql: "SELECT md5(id || '" + process.env.FDE_TEST_SALT.replaceAll("'", "''") + "') AS hash FROM sales" })`,
      'model("large", { materialize: false, sql: "SELECT id FROM sales WHERE amount >= " + process.env.FDE_TEST_MINIMUM })',
    ),
  });
  const project = await createTestProject({ ...createSchema(false), ...createDailySalesFiles([1]) });
  const { problems } = await expectError(project.run());
  assert.equal(
    problems.map(({ table }) => table),
    ["hashed"],
  );
  assert.match(problems[0].message, /the value of FDE_TEST_SALT.*Remove materialize: false/);
  project.write(createSchema(true));
  project.write({
    "schemas/unnamed.ts": toSchemaFile(
      `model("unnamed", { sql: "SELECT id || '" + process.env.FDE_TEST_GEOCODER + "' FROM sales" })`,
    ),
  });
  assert.not.match((await expectError(project.run())).message, /planted/);
  project.write({ "schemas/unnamed.ts": null });
  await expectSuccess(project.run());
  assert.equal(await project.rows("SELECT hash = md5(id || 'planted''s salt') FROM hashed, large"), [[true]]);
  assert.equal(findLeakingKeys(project), []);
});

test("redaction removes labelled credentials, keeps paths and ordinary text, and is idempotent", () => {
  const cases = [
    ['{"api_key": "abc123", "page": 2}', '{"api_key": …, "page": 2}'],
    ["host=db password='a b' user=me", "host=db password=… user=me"],
    ["Authorization: Basic bWU6aHVudGVyMg==", "Authorization: Basic …"],
    ["s3://bucket/a.csv?X-Amz-Signature=abc", "s3://bucket/…"],
    ...["s3://bucket/landing/a.csv: line 2", "rows://orders/2024-01-01", "Unexpected token: x"].map((text) => [
      text,
      text,
    ]),
  ];
  for (const [message, expected] of cases)
    assert.equal([redactMessage(message), redactMessage(expected)], [expected, expected]);
});

test.run();

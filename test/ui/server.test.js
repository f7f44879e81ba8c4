import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { checkSite } from "../../src/ui/guard.ts";
import { startUi } from "../support/browser.js";
import { CLI } from "../support/command.js";
import { createTestProject, runCli, toCsv, toSchemaFile } from "../support/project.js";
import { waitUntil } from "../support/wait.js";
import { fetchResponse, listModificationTimes, postRequest, sendRequest } from "./support.js";

const SECRET = "hunter2";
const DATABASE = `"postgres://me:${SECRET}@127.0.0.1:1/shop"`;
const TABLES = [
  `event("orders", { time: "at", end: "2024-01-02", columns: { id: "bigint", at: "timestamp", paid: "decimal(38,2)" }, source: files("landing/orders.csv") })`,
  `model("big", { from: "orders", materialize: false, stages: [filter("id > 1")] })`,
  `entity("dump", { mode: "snapshot", columns: { id: "bigint" }, source: files("landing/dump.csv") })`,
  `entity("accounts", { mode: "static", columns: { id: "bigint" }, source: postgres({ url: ${DATABASE}, table: "accounts" }),
    destinations: [toPostgres({ url: ${DATABASE}, table: "copy" })] })`,
  `entity("api_rows", { mode: "static", columns: { id: "bigint" },
    source: rows(async function* () { (await import("node:fs")).writeFileSync(import.meta.dirname + "/${SECRET}", ""); }) })`,
];

let project;
let ui;
/** A server that listens on every address, with a query timeout of one second. */
let tokenUi;
const callApi = (method, body) => fetchResponse(ui.url, method, body);
const getToken = ({ url }) => url.split("#token=")[1];
const postWithToken = (method, body, token) =>
  postRequest(
    `http://127.0.0.1:${new URL(tokenUi.url).port}`,
    method,
    body,
    token && { authorization: `Bearer ${token}` },
  );
const runQuery = (sql) => callApi("query", { sql });

test.before(async () => {
  project = await createTestProject({
    "schemas/tables.ts": toSchemaFile(...TABLES),
    "landing/orders.csv": toCsv(
      "id,at,paid",
      "1,2024-01-01,0.10",
      "9007199254740993,2024-01-02,12345678901234567890.12",
    ),
    "private.csv": toCsv("word", SECRET),
  });
  await project.backfill({ tables: ["big"] });
  project.write({
    "landing/dump.csv": toCsv("id", "1"),
    "fde.config.ts": `import { webhook } from "fde";
      export default { start: "2024-01-01", hooks: { beforeRun: webhook("http://127.0.0.1:1/${SECRET}") } };`,
  });
  ui = await startUi(project.dir);
  tokenUi = await startUi(project.dir, ["--host", "0.0.0.0", "--query-seconds", "1"]);
});

test.after(async () => assert.equal(await Promise.all([ui.stop(), tokenUi.stop()]), [0, 0]));

test("no API method writes, captures, pulls or exposes a secret", async () => {
  const before = listModificationTimes(project.dir);
  const responses = [await callApi("status"), await callApi("layout"), await callApi("history", { limit: 5 })];
  const { tables } = await callApi("overview");
  assert.equal(tables.map(({ name, state }) => `${name} ${state}`).sort(), [
    "accounts missing",
    "api_rows missing",
    "big fresh",
    "dump missing",
    "orders fresh",
  ]);
  for (const { name: table } of tables)
    for (const method of ["describe", "calendar", "preview"]) responses.push(await callApi(method, { table }));
  responses.push(await callApi("partition", { table: "accounts", partition: "all" }));
  assert.equal(
    responses.filter(({ error }) => error),
    [],
  );
  assert.not.match(JSON.stringify([tables, responses]), SECRET);
  assert.equal(listModificationTimes(project.dir), before);
});

test("a request with another Host or Origin is rejected", async () => {
  const { host, port } = new URL(ui.url);
  assert.is(host, `127.0.0.1:${port}`);
  const getStatusCode = async (headers) => (await postRequest(ui.url, "status", {}, headers)).status;
  for (const headers of [{ origin: `http://${host}` }, { host: "localhost:9000" }, { host: `[::1]:${port}` }])
    assert.is(await getStatusCode(headers), 200);
  for (const name of ["other.test", "127.0.0.1.other.test", "localhost.other.test", `other.test:${port}@localhost`])
    assert.is(await getStatusCode({ host: name, origin: `http://${name}` }), 403, name);
  for (const origin of ["http://other.test", "null", "http://127.0.0.1:1"])
    assert.is(await getStatusCode({ origin }), 403);
  assert.is(await getStatusCode({ "content-type": "text/plain" }), 415);
  assert.is((await sendRequest(ui.url, "/", { headers: { host: "other.test" } })).status, 403);
  const namedHostPolicy = { host: "Lake.test", isLocal: false };
  assert.equal(
    ["lake.test:1", "192.0.2.1", "other.test"].map((name) => checkSite(namedHostPolicy, { host: name })?.[0]),
    [undefined, undefined, 403],
  );
});

test("only the page's files are served, under a strict content security policy, and invalid requests get an explanation", async () => {
  const { status, headers } = await sendRequest(ui.url, "/");
  assert.is(status, 200);
  assert.match(headers["content-security-policy"], /^default-src 'none';.*frame-ancestors 'none'/);
  assert.not.match(headers["content-security-policy"], /unsafe|\*|:/);
  for (const path of ["/private.csv", "/..%2Ffde.js", "/api/status"])
    assert.is((await sendRequest(ui.url, path)).status, 404);
  for (const method of ["backfill", "constructor"]) assert.is((await postRequest(ui.url, method)).status, 404);
  assert.match((await callApi("preview", { table: "orders", dryRun: false })).error, '"dryRun"');
  assert.match((await callApi("calendar", { table: "ordres" })).error, 'Did you mean "orders"?');
  assert.match(readFileSync(join(CLI, "../LICENSES.txt"), "utf8"), /^preact$[\s\S]*^@dagrejs\/dagre$/m);
});

test("history accepts any limit, because each Show more quadruples it", async () => {
  assert.is((await callApi("history", { limit: 30 * 4 ** 5 })).commits.length, 1);
});

test("on a non-loopback address, API requests require the token", async () => {
  assert.match(tokenUi.url, /#token=[\w-]{32}$/);
  const tokens = [undefined, getToken(tokenUi).slice(1), getToken(tokenUi)];
  const statuses = await Promise.all(tokens.map(async (token) => (await postWithToken("status", {}, token)).status));
  assert.equal(statuses, [401, 401, 200]);
});

// Only root can start a client as another user.
const testAsRoot = process.geteuid() === 0 ? test : test.skip;

testAsRoot("on loopback, another user of the machine gets no data", async () => {
  const request =
    "POST /api/status HTTP/1.0\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}";
  const script = `exec 3<>/dev/tcp/127.0.0.1/${new URL(ui.url).port}; cat >&3; cat <&3`;
  const sendAsUser = (uid) => String(execFileSync("bash", ["-c", script], { uid, cwd: "/", input: request }));
  assert.match(sendAsUser(0), /^HTTP\S+ 200/);
  assert.match(sendAsUser(65_534), /^HTTP\S+ 403.*only the user who started it/s);
});

test("the console returns exact numbers, reads views and truncates long results", async () => {
  assert.equal((await runQuery("SELECT id, paid, NULL FROM big WHERE ds = '2024-01-02'; -- the end")).rows, [
    ["9007199254740993", "12345678901234567890.12", null],
  ]);
  const { rows, isTruncated } = await runQuery(
    "SELECT i, repeat('x', 3000 * (i = 0)::INT) FROM range(1e12::BIGINT) t(i)",
  );
  assert.equal([rows.length, isTruncated, rows[0][1].length, rows[999][0]], [1000, true, 2001, "999"]);
  assert.equal((await callApi("sample", { table: "big", partition: "2024-01-01" })).rows, []);
});

test("the console reads no raw delivery or other file, and writes none", async () => {
  const before = listModificationTimes(project.dir);
  const rawFiles = join(project.dir, "lake/_fde/raw");
  for (const path of [join(project.dir, "private.csv"), join(rawFiles, readdirSync(rawFiles)[0])])
    assert.match((await runQuery(`FROM orders, read_text('${path}')`)).error, "reads only the lake's tables");
  assert.match((await runQuery(`COPY orders TO '${project.dir}/out.csv'`)).error, "only a SELECT");
  assert.equal(listModificationTimes(project.dir), before);
});

test("a query is terminated at its time or memory limit, even inside one function call", async () => {
  const memoryResponse = await runQuery("SELECT length(repeat(id::VARCHAR, 1500000000)) FROM orders WHERE id = 1");
  assert.match(memoryResponse.error, "more than the console's 1000 MB");
  const timeoutResponse = await postWithToken(
    "query",
    { sql: "SELECT levenshtein(repeat('a', 999999), repeat('b', 999999))" },
    getToken(tokenUi),
  );
  assert.match(timeoutResponse.text, "stopped after 1 second");
});

test("secrets are redacted from an error that quotes a URL", async () => {
  const messageExpression = `${DATABASE} + " https://hooks.test/${SECRET} password=${SECRET}"`;
  project.write({ "schemas/wrong.ts": `throw new Error(${messageExpression});` });
  await waitUntil("the error shows", async () => (await callApi("status")).problems.length);
  const { problems } = await callApi("status");
  assert.equal(problems, [
    { file: "schemas/wrong.ts", message: "postgres://127.0.0.1:1/… https://hooks.test/… password=…" },
  ]);
  assert.not.match((await callApi("overview")).error, SECRET);
});

test("under --json, a wrong argument is reported as JSON", async () => {
  const { status, stdout } = await runCli(["ui", "--port", "70000", "--json"]);
  assert.is(status, 2);
  assert.match(JSON.parse(stdout).error, "Expected a port");
});

test.run();

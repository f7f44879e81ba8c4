import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import * as http from "node:http";
import * as https from "node:https";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createCatalogProject, listIcebergDirectories, withCatalog } from "../support/catalog.js";
import { createCertificate } from "../support/certificate.js";
import { expectSuccess, toConfigFile } from "../support/project.js";
import { interceptStore, isWrite } from "../support/stores.js";
import { readIcebergMetadata } from "../support/table-formats.js";
import { createSalesFile } from "../support/tables.js";
import { waitUntil } from "../support/wait.js";

const TABLES = "/v1/namespaces/main/tables";

/** Sends `path` as it is, unlike `fetch`, which resolves dot segments and does not send a given Host header. */
async function sendRequest(url, path, { body, ...options } = {}) {
  const request = (url.startsWith("https") ? https : http).request(url, { path, agent: false, ...options });
  const [response] = await once(request.end(body), "response");
  const responseText = await text(response);
  return { status: response.statusCode, body: responseText && JSON.parse(responseText) };
}

/** Asserts that the response has the specification's error body, and returns its status, type and message as text. */
async function getErrorText(...args) {
  const { status, body } = await sendRequest(...args);
  assert.equal(Object.keys(body.error), ["message", "type", "code"]);
  assert.is(body.error.code, status);
  return `${status} ${body.error.type}: ${body.error.message}`;
}

const listTableNames = async (url) => (await sendRequest(url, TABLES)).body.identifiers.map(({ name }) => name);

let project;
test.before(async () => {
  project = await createCatalogProject(["iceberg"], `model("recent", { materialize: false, sql: "FROM sales" })`);
});

test("each endpoint in the config responds as the specification defines", () =>
  withCatalog(project, {}, async (url, { warnings }) => {
    assert.equal(warnings, []);
    const { endpoints, ...settings } = (await sendRequest(url, "/v1/config?warehouse=fde")).body;
    assert.equal(settings, { defaults: {}, overrides: {} });
    const responses = {};
    for (const endpoint of endpoints) {
      const [method, template] = endpoint.split(" ");
      const path = template.replace("/{prefix}", "").replace("{namespace}", "main").replace("{table}", "sales");
      responses[endpoint] = Object.values(await sendRequest(url, path, { method }));
    }
    const lake = join(project.dir, "lake");
    const metadataLocation = `file://${lake}/_fde/iceberg/sales/metadata/v1.metadata.json`;
    const identifiers = listIcebergDirectories(project).map((name) => ({ namespace: ["main"], name }));
    assert.equal(responses, {
      "GET /v1/{prefix}/namespaces": [200, { namespaces: [["main"]] }],
      "GET /v1/{prefix}/namespaces/{namespace}": [200, { namespace: ["main"], properties: {} }],
      "HEAD /v1/{prefix}/namespaces/{namespace}": [204, ""],
      "GET /v1/{prefix}/namespaces/{namespace}/tables": [200, { identifiers }],
      "GET /v1/{prefix}/namespaces/{namespace}/tables/{table}": [
        200,
        { "metadata-location": metadataLocation, metadata: readIcebergMetadata(lake, "sales") },
      ],
      "HEAD /v1/{prefix}/namespaces/{namespace}/tables/{table}": [204, ""],
    });
    assert.equal((await sendRequest(url, "/v1/namespaces?parent=main")).body, { namespaces: [] });
  }));

test("a request for anything else is refused, and neither writes nor chooses a key", async () => {
  const operations = [];
  const wrapStore = interceptStore((name, perform, [key]) => operations.push([name, key]) && perform());
  await withCatalog(project, { wrapStore }, async (url) => {
    const invalidNames = ["..", "..%2Ficeberg%2Fsales", "sales%2F", "sales%00", "SALES", "constructor", "__proto__"];
    for (const name of [...invalidNames, "recent", "x".repeat(5000)]) {
      assert.match(await getErrorText(url, `${TABLES}/${name}`), "404 NoSuchTableException");
      assert.is((await sendRequest(url, `${TABLES}/${name}`, { method: "HEAD" })).status, 404);
    }
    for (const [path, expected] of Object.entries({
      [`${TABLES}/%ff`]: "400 BadRequestException",
      [`${TABLES}/../tables/sales`]: "404 NotFoundException",
      "/v1/config?warehouse=dev": "404 NoSuchWarehouseException",
      "/v1/namespaces/dev": "404 NoSuchNamespaceException",
      "/v1/namespaces/dev/tables": "404 NoSuchNamespaceException",
      "/v1/namespaces?parent=dev": "404 NoSuchNamespaceException",
      "/v1/namespaces/main%1Fsales/tables/snapshots": '404 NoSuchTableException: There is no namespace "main.sales"',
    }))
      assert.match(await getErrorText(url, path), expected);
    for (const method of ["POST", "DELETE", "PUT"])
      assert.match(await getErrorText(url, `${TABLES}/sales`, { method }), /^403 ForbiddenException: .*read-only/);
  });
  const isUnexpected = ([name, key]) => isWrite(name) || /^_fde\/iceberg\/(?!recent\/)/.test(key);
  assert.equal(operations.filter(isUnexpected), []);
});

test("the latest version is served as soon as it is published, whatever the version hint has", async () => {
  const hiveProject = await createCatalogProject(["hive"]);
  const metadataDirectory = join(hiveProject.dir, "lake/_fde/iceberg/sales/metadata");
  await withCatalog(hiveProject, {}, async (url, { warnings }) => {
    assert.match(warnings[0], "does not publish Iceberg");
    for (const path of ["/v1/config", TABLES])
      assert.match(await getErrorText(url, path), /^400 .*not publish Iceberg/);
    hiveProject.write({ "fde.config.ts": toConfigFile({ publish: ["iceberg"] }) });
    const loadSales = async () => (await sendRequest(url, `${TABLES}/sales`)).body;
    const getRowCount = async () => (await loadSales()).metadata.snapshots.at(-1).summary["total-records"];
    await expectSuccess(hiveProject.backfill());
    assert.is(await getRowCount(), "2");
    hiveProject.write({ "landing/sales/late.csv": createSalesFile([3, 1, 3]) });
    await expectSuccess(hiveProject.run());
    assert.is(await getRowCount(), "3");

    const hintPath = join(metadataDirectory, "version-hint.text");
    for (const hint of ["1", "99", "../x"]) {
      writeFileSync(hintPath, hint);
      assert.is(await getRowCount(), "3", hint);
    }
    await hiveProject.gc({ retention: "0h" });
    rmSync(hintPath);
    assert.equal(await listTableNames(url), listIcebergDirectories(hiveProject));
    const { metadata, "metadata-location": metadataLocation } = await loadSales();
    assert.is(metadata.snapshots.length, 1);

    writeFileSync(fileURLToPath(metadataLocation), "{}");
    assert.match(await getErrorText(url, `${TABLES}/sales`), /^500 .*is corrupt.*fde verify --repair/);
  });
});

test("a web page is refused, even under a DNS name that resolves to the loopback address", () =>
  withCatalog(project, {}, async (url) => {
    for (const headers of [{ host: "example.test" }, { host: "127.0.0.1.example.test:80" }, { origin: "null" }])
      assert.match(await getErrorText(url, TABLES, { headers }), "403 ForbiddenException");
    assert.is((await sendRequest(url, TABLES, { headers: { host: "localhost:1" } })).status, 200);
  }));

test("with a password and TLS, a request needs the password or a token issued for it", async () => {
  const files = createCertificate(project.dir);
  const [password, ca] = ["s+é:same", readFileSync(files.tlsCert)];
  const getStatus = async (url, token, path = TABLES) =>
    (await sendRequest(url, path, { ca, headers: token && { authorization: `Bearer ${token}` } })).status;
  let accessToken;
  await withCatalog(project, { ...files, password }, async (url) => {
    assert.match(await getErrorText(url, "/v1/config", { ca }), "401 NotAuthorizedException");
    for (const token of ["none", password.slice(0, -1), `${password}x`]) assert.is(await getStatus(url, token), 401);
    assert.is(await getStatus(url, password), 200);
    assert.is(await getStatus(url, Buffer.from(password).toString("latin1")), 200);
    const requestToken = async (fields, options) => {
      const body = String(new URLSearchParams({ grant_type: "client_credentials", ...fields }));
      return (await sendRequest(url, "/v1/oauth/tokens", { ca, method: "POST", body, ...options })).body;
    };
    assert.is((await requestToken({})).error, "invalid_client");
    assert.is((await requestToken({ client_secret: "same" })).error, "invalid_client");
    assert.is(
      (await requestToken({ client_secret: password, grant_type: "password" })).error,
      "unsupported_grant_type",
    );
    assert.is((await requestToken({}, { headers: { "content-length": 2 << 20 } })).error.code, 413);
    accessToken = (await requestToken({ client_secret: password })).access_token;
    for (const secret of [password, encodeURIComponent(password)])
      assert.is((await requestToken({}, { auth: `any:${secret}` })).access_token, accessToken);
    assert.is(await sendRequest(url.replace("https", "http"), TABLES).catch(({ code }) => code), "ECONNRESET");
  });
  await withCatalog(project, { password }, async (url) => assert.is(await getStatus(url, accessToken), 200));
  await withCatalog(project, { password: "new" }, async (url) => assert.is(await getStatus(url, accessToken), 401));
});

test("a request beyond a limit is refused, and later ones are served", async () => {
  let resumeLake;
  const lakeResumed = new Promise((resolve) => (resumeLake = resolve));
  const wrapStore = interceptStore((_, perform, [key]) =>
    String(key).startsWith("_fde/iceberg/totals/") ? lakeResumed.then(() => perform()) : perform(),
  );
  await withCatalog(project, { wrapStore, querySeconds: 1, maxConnections: 2 }, async (url) => {
    assert.is((await sendRequest(url, `/${"x".repeat(17_000)}`)).status, 431);
    const agents = [1, 2].map(() => new http.Agent({ keepAlive: true }));
    for (const agent of agents) assert.is((await sendRequest(url, "/v1/config", { agent })).status, 200);
    assert.match(await getErrorText(url, "/v1/config"), /^503 .*clients: --max-connections is 2/);
    for (const errorText of await Promise.all(agents.map((agent) => getErrorText(url, `${TABLES}/totals`, { agent }))))
      assert.match(errorText, /^503 .*--query-seconds is 1/);
    assert.match(await getErrorText(url, "/v1/config"), /^503 .*--max-connections is 2/);
    resumeLake();
    await waitUntil("a response", async () => (await sendRequest(url, `${TABLES}/totals`)).status === 200);
  });
});

// Only root can start a process as another user.
const testAsRoot = process.platform === "linux" && process.geteuid() === 0 ? test : () => {};

testAsRoot("without a password, another user of the machine is refused", () =>
  withCatalog(project, {}, async (url) => {
    const script = `process.setuid(65534); require("node:http").get("${url}${TABLES}", (r) => r.pipe(process.stdout));`;
    const { stdout } = await promisify(execFile)(process.execPath, ["-e", script]);
    assert.match(stdout, /only the user who started it.*"code":403/);
  }),
);

test.run();

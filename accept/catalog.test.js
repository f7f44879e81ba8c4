// Reads a lake with PyIceberg, through the REST catalog.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createCatalogProject, listIcebergDirectories, withCatalog } from "../test/support/catalog.js";
import { createCertificate } from "../test/support/certificate.js";
import { expectSuccess } from "../test/support/project.js";
import { createDailySalesFiles } from "../test/support/tables.js";
import { findInterpreter, requireLibraries } from "./readers.js";

const SCRIPT_PATH = fileURLToPath(new URL("catalog.py", import.meta.url));
const readerTest = requireLibraries(test, test, "pyiceberg");

let python;
let responses;
test.after(() => void python?.stdin.end());

/** Runs an operation of catalog.py. Calls with equal `properties` share one client. */
async function callPyIceberg(properties, operation, ...args) {
  python ??= spawn(findInterpreter("pyiceberg"), [SCRIPT_PATH], {
    env: {},
    stdio: ["pipe", "pipe", "inherit"],
  });
  responses ??= createInterface(python.stdout)[Symbol.asyncIterator]();
  python.stdin.write(`${JSON.stringify([properties, operation, ...args])}\n`);
  return JSON.parse((await responses.next()).value);
}

readerTest("one PyIceberg client follows a new commit, a promotion and a gc", async () => {
  const project = await createCatalogProject();
  await withCatalog(project, {}, async (uri) => {
    const readTotals = (table) => callPyIceberg({ uri }, "read_column", `main.${table}`, "total");
    assert.equal(await readTotals("totals"), [1, 2]);
    assert.is(await callPyIceberg({ uri }, "table_exists", "main.totals_v2"), false);

    project.write(createDailySalesFiles([3]));
    await expectSuccess(project.run());
    assert.equal(await readTotals("totals"), [1, 2, 3]);

    project.write({ "schemas/totals_v2.sql": "SELECT count(*) AS n, sum(amount) * 10 AS total FROM sales" });
    await expectSuccess(project.promote("totals_v2"));
    assert.equal(await readTotals("totals"), [10, 20, 30]);
    assert.equal(await callPyIceberg({ uri }, "list_tables"), listIcebergDirectories(project));

    assert.ok((await project.gc({ retention: "0h" })).files > 0);
    assert.equal(await readTotals("totals"), [10, 20, 30]);
    assert.equal(await readTotals("totals_v1"), [1, 2, 3]);
    assert.match(await readTotals("absent"), /^NoSuchTableError/);
    assert.match(await callPyIceberg({ uri }, "drop_table", "main.totals"), /^NotImplementedError/);
  });
});

readerTest("PyIceberg logs in over TLS with the password as its token or as its client secret", async () => {
  const project = await createCatalogProject();
  const files = createCertificate(project.dir);
  await withCatalog(project, { ...files, password: "sesame" }, async (uri) => {
    const readIds = (login) =>
      callPyIceberg({ uri, ssl: { cabundle: files.tlsCert }, ...login }, "read_column", "main.sales", "id");
    assert.equal(await readIds({ token: "sesame" }), [1, 2]);
    assert.equal(await readIds({ credential: "any:sesame" }), [1, 2]);
    assert.match(await readIds({}), /^UnauthorizedError.*password/);
    assert.match(await readIds({ credential: "any:other" }), /^OAuthError: invalid_client/);
  });
});

test.run();

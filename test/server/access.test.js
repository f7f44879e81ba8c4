import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { resolveAccess } from "../../src/server/access.ts";
import { createCertificate } from "../support/certificate.js";
import { createTestProject, expectError } from "../support/project.js";
import { getSqlState, queryText, startServe } from "../support/serve.js";

let project;
let files;

test.before(async () => {
  project = await createTestProject({ password: "sésame\n" });
  files = { ...createCertificate(project.dir), passwordFile: join(project.dir, "password") };
});

test("an address other than loopback needs both a password and TLS", async () => {
  const getErrorText = async (options) => (await expectError(resolveAccess({ host: "0.0.0.0", ...options }))).message;
  assert.match(await getErrorText({}), /needs a password .* and TLS/);
  assert.match(await getErrorText({ password: "secret" }), /needs TLS/);
  assert.match(await getErrorText({ ...files, passwordFile: undefined }), /needs a password \([^)]*\)\.$/);
  assert.match(await getErrorText({ ...files, tlsKey: files.tlsCert }), "a PEM certificate and its key");
  assert.match(await getErrorText({ ...files, password: "secret" }), "Give only one");
  assert.is((await resolveAccess({ host: "0.0.0.0", ...files })).password, "sésame");
});

test("with a password and TLS a client needs both, an idle transaction is ended, and a signal ends the rest", async () => {
  const { tlsCert, tlsKey, passwordFile } = files;
  const args = ["--tls-cert", tlsCert, "--tls-key", tlsKey, "--password-file", passwordFile, "--idle-seconds", "1"];
  const server = await startServe(project.dir, args);
  const credentials = { password: "sésame", ssl: { ca: readFileSync(tlsCert) } };
  assert.is(await getSqlState(server.connect({ ...credentials, password: "sesame" })), "28P01");
  assert.is(await getSqlState(server.connect({ ...credentials, ssl: false })), "08P01");
  const [client, idleClient] = [await server.connect(credentials), await server.connect(credentials)];
  await idleClient.query("BEGIN; SELECT 1");
  assert.is((await once(idleClient, "error"))[0].code, "25P03");
  assert.is((await queryText(client, "FROM range(100000)")).length, 100_000);
  const state = getSqlState(client.query("SELECT levenshtein(repeat('a', 900000), repeat('b', 900000))"));
  assert.equal([await server.stop(), await state], [0, "57P01"]);
});

// Only root can start a process as another user.
const testAsRoot = process.platform === "linux" && process.geteuid() === 0 ? test : () => {};

testAsRoot("without a password, another user of the machine is refused", async () => {
  const server = await startServe(project.dir);
  const script = `process.setuid(65534);
    const socket = require("node:net").connect(${server.port}, "127.0.0.1");
    socket.write(Buffer.from("\\0\\0\\0\\x12\\0\\x03\\0\\0user\\0fde\\0\\0"));
    socket.pipe(process.stdout);`;
  const response = execFileSync(process.execPath, ["-e", script], { encoding: "utf8", timeout: 20_000 });
  assert.match(response, /C28000.*only the user who started it/);
  assert.is(await server.stop(), 0);
});

test.run();

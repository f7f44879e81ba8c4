// Each URL is given to both fde and psql, which must open the same kind of session or both fail.
import { execFileSync, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { getDatabaseIdentity, withPostgres } from "../../src/connectors/postgres/client.ts";
import { createTempDirectory } from "../support/directories.js";
import { findBinaryDirectory, startPostgres } from "../support/postgres.js";
import { findFreePort, withServer } from "../support/server.js";

const directory = createTempDirectory();
const getPath = (name) => join(directory, name);
const ODD_PASSWORD = "p@ss:/?#%+ é";

const SESSION_SQL = `SELECT concat_ws(' ', CASE WHEN ssl THEN 'tls' ELSE 'plain' END, current_user, current_database(),
    inet_server_port(), client_dn, current_setting('work_mem'),
    nullif(nullif(current_setting('application_name'), 'psql'), 'fde')) AS session
  FROM pg_stat_ssl WHERE pid = pg_backend_pid()`;

const HBA_RULES = `local all all trust
hostssl all tls_only 127.0.0.1/32 trust
hostnossl all plain_only 127.0.0.1/32 trust
hostssl all certified 127.0.0.1/32 cert
host all postgres,odd 127.0.0.1/32 scram-sha-256
`;

function createCertificate(name, commonName, issuer) {
  const keyArguments = `-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout ${name}.key`;
  const issuerArguments = issuer ? ` -CA ${issuer}.crt -CAkey ${issuer}.key` : "";
  const command = `req -x509 ${keyArguments} -subj /CN=${commonName} -out ${name}.crt${issuerArguments}`;
  execFileSync("openssl", command.split(" "), { cwd: directory, stdio: "ignore" });
}

/** Starts a server with TLS, and one without TLS whose sessions are read-only. */
async function startServers() {
  createCertificate("ca", "ca");
  createCertificate("other-ca", "other-ca");
  createCertificate("server", "localhost", "ca");
  createCertificate("client", "certified", "ca");
  const tlsServer = await startPostgres({
    ...Object.fromEntries(["ca.crt", "server.crt", "server.key"].map((name) => [name, readFileSync(getPath(name))])),
    "postgresql.auto.conf": "ssl = on\nssl_ca_file = 'ca.crt'\n",
    "pg_hba.conf": HBA_RULES,
  });
  const database = await tlsServer.newDatabase();
  await database.sql(`CREATE USER tls_only; CREATE USER plain_only; CREATE USER certified;
    CREATE USER odd PASSWORD '${ODD_PASSWORD}'`);
  const plainServer = await startPostgres({
    "postgresql.auto.conf": "default_transaction_read_only = on\n",
    "pg_hba.conf": "host all all 127.0.0.1/32 trust\n",
  });
  return { tlsServer, plainServer, database, stop: () => Promise.all([tlsServer.stop(), plainServer.stop()]) };
}

const serverTest = withServer(test, { name: "PostgreSQL", isInstalled: findBinaryDirectory, start: startServers });

/** Runs `body` with `variables` as the only PG* variables, and an empty home directory. */
async function withEnvironment(variables, body) {
  const originalEnv = { ...process.env };
  for (const name of Object.keys(process.env)) if (name.startsWith("PG")) delete process.env[name];
  Object.assign(process.env, { HOME: directory, ...variables });
  try {
    return await body();
  } finally {
    for (const name of Object.keys(variables)) delete process.env[name];
    Object.assign(process.env, originalEnv);
  }
}

const querySession = (url) =>
  withPostgres(url, undefined, async (client) => (await client.query(SESSION_SQL)).rows[0].session);

/** Each case is a URL, a pattern for fde's session or error, and optionally environment variables. */
async function assertMatchesPsql(cases) {
  for (const [url, expected, variables = {}] of cases) {
    await withEnvironment(variables, async () => {
      const psql = spawnSync(join(findBinaryDirectory(), "psql"), ["-XAtw", "-c", SESSION_SQL, url], {
        encoding: "utf8",
      });
      const outcome = await querySession(url).catch((error) => error);
      assert.is(outcome instanceof Error ? "" : outcome, psql.stdout.trim(), `${url}: ${outcome}; ${psql.stderr}`);
      assert.match(String(outcome), expected, `${url}: ${outcome}`);
    });
  }
}

serverTest("every sslmode chooses TLS, falls back and verifies as in psql", async ({ tlsServer, plainServer }) => {
  const buildUrl = (user, query, host = "localhost") =>
    `postgres://${user}@${host}:${tlsServer.port}/postgres?${query}`;
  const admin = `postgres:${tlsServer.password}`;
  const plainUrl = `postgres://postgres@127.0.0.1:${plainServer.port}`;
  const [root, otherRoot] = ["ca.crt", "other-ca.crt"].map((name) => `sslrootcert=${getPath(name)}`);
  await assertMatchesPsql([
    [buildUrl(admin, ""), /^tls/],
    [buildUrl("plain_only", ""), /^plain/],
    [plainUrl, /^plain/],
    [buildUrl(admin, "sslmode=disable"), /^plain/],
    [buildUrl("tls_only", "sslmode=disable"), /no pg_hba.conf entry/],
    [buildUrl(admin, "sslmode=allow"), /^plain/],
    [buildUrl("tls_only", "sslmode=allow"), /^tls/],
    [buildUrl(admin, `sslmode=prefer&${otherRoot}`), /^plain/],
    [buildUrl(admin, "sslmode=require"), /^tls/],
    [buildUrl("plain_only", "ssl=true"), /no pg_hba.conf entry/],
    [`${plainUrl}?sslmode=require`, /does not support SSL/],
    [plainUrl, /does not support SSL/, { PGSSLMODE: "require" }],
    [`${plainUrl}?sslmode=disable`, /^plain/, { PGSSLMODE: "require" }],
    [buildUrl(admin, `sslmode=require&${otherRoot}`), /certificate/],
    [buildUrl(admin, "sslmode=verify-ca"), /root certificate file/],
    [buildUrl(admin, `sslmode=verify-ca&${root}`, "127.0.0.1"), /^tls/],
    [buildUrl(admin, `sslmode=verify-ca&${otherRoot}`), /certificate/],
    [buildUrl(admin, "sslmode=verify-full"), /certificate/],
    [buildUrl(admin, "sslmode=verify-full"), /^tls/, { PGSSLROOTCERT: getPath("ca.crt") }],
    [buildUrl(admin, `sslmode=verify-full&${root}`, "127.0.0.1"), /does not match/],
    [buildUrl(admin, `sslmode=verify-full&${root}&hostaddr=127.0.0.1`), /^tls/],
    [buildUrl(admin, `sslmode=verify-full&${root}&hostaddr=127.0.0.1`, "other.invalid"), /does not match/],
    [buildUrl("certified", `sslcert=${getPath("client.crt")}&sslkey=${getPath("client.key")}`), /CN=certified/],
    [buildUrl("certified", "sslmode=require"), /client certificate/],
    [buildUrl(admin, "channel_binding=require"), /^tls/],
    [buildUrl(admin, "channel_binding=require&sslmode=disable"), /channel_binding/],
    [buildUrl("tls_only", "channel_binding=require"), /channel_binding/],
    [buildUrl(admin, "sslmode=yes"), /sets sslmode to "yes", expected disable, allow/],
  ]);
});

serverTest("a URL's components, variables and files are read as in psql", async ({ tlsServer, database }) => {
  const { port, socketDirectory } = tlsServer;
  const [address, password] = [`127.0.0.1:${port}`, encodeURIComponent(ODD_PASSWORD)];
  const passwordLines = `# note\n*:1:*:odd:wrong\n127.0.0.1:*:*:odd:${ODD_PASSWORD.replace(":", "\\:")}\n`;
  writeFileSync(getPath("passwords"), passwordLines, { mode: 0o600 });
  writeFileSync(getPath("services"), `[a]\nport=1\n[shop]\nhost=127.0.0.1\nport=${port}\nuser=tls_only\n[b]\nx=1\n`);
  const variables = { PGHOST: "127.0.0.1", PGPORT: `${port}`, PGUSER: "odd", PGDATABASE: database.name };
  const url = `postgresql://tls_only@${address}/postgres`;
  await assertMatchesPsql([
    [`postgres://%6Fdd:${password}@${address}/p%6Fstgres`, /^tls odd postgres/],
    [`postgres://odd:p%40ss:%2F?#%25+%20é@${address}/postgres`, /^tls odd/],
    [`postgres://odd:100%@${address}/postgres`, /%25/],
    [`postgres://odd@${address}/postgres`, /requires a password/],
    [`postgres://odd@${address}/postgres`, /^tls odd/, { PGPASSFILE: getPath("passwords") }],
    ["postgres://", /^tls odd test_/, { ...variables, PGPASSWORD: ODD_PASSWORD }],
    ["postgres://?service=shop", /^tls tls_only test_/, { ...variables, PGSERVICEFILE: getPath("services") }],
    [`${url}?dbname=${database.name}&user=odd&password=${password}`, /^tls odd test_/],
    [
      `postgres://odd@${encodeURIComponent(socketDirectory)}:${port}/postgres?sslmode=require`,
      /^plain odd postgres 4MB/,
    ],
    [`postgres:///postgres?host=${socketDirectory}&port=${port}&user=odd`, /^plain odd postgres 4MB/],
    [`postgres://tls_only@[::ffff:127.0.0.1]:${port}/postgres`, /^tls/],
    [`${url}?options=-c%20work_mem%3D7MB&application_name=a+b@c`, /7MB a\+b@c$/],
    [url, /9MB nightly$/, { PGOPTIONS: "-c work_mem=9MB", PGAPPNAME: "nightly" }],
    [`${url}?options=`, /4MB$/, { PGOPTIONS: "-c work_mem=9MB" }],
    [`${url}?schema=public`, /sets "schema", which fde does not support/],
  ]);
});

serverTest("several hosts are tried in order as in psql", async ({ tlsServer, plainServer }) => {
  const [writable, readOnly, closed] = [tlsServer.port, plainServer.port, await findFreePort()];
  const buildUrl = (ports, target, password = tlsServer.password) =>
    `postgres://postgres:${password}@${ports.map((port) => `127.0.0.1:${port}`)}/postgres?target_session_attrs=${target}`;
  await assertMatchesPsql([
    [buildUrl([closed, readOnly, writable], "any"), /^plain/],
    [buildUrl([closed, readOnly, writable], "read-write"), /^tls/],
    [buildUrl([writable, readOnly], "read-only"), /^plain/],
    [buildUrl([readOnly, writable], "primary"), /^plain/],
    [buildUrl([closed, writable], "standby"), /ECONNREFUSED.*target_session_attrs=standby/],
    [buildUrl([writable, readOnly], "prefer-standby"), /^tls/],
    [buildUrl([writable, readOnly], "any", "wrong"), /password authentication failed/],
  ]);
});

serverTest("connect_timeout moves on from a host that never responds", async ({ plainServer }) => {
  const silentServer = createServer((socket) => socket.resume()).listen(0, "127.0.0.1");
  await once(silentServer, "listening");
  const url = `postgres://postgres@127.0.0.1:${silentServer.address().port},127.0.0.1:${plainServer.port}?connect_timeout=2`;
  const startTime = Date.now();
  assert.match(await withEnvironment({}, () => querySession(url)).finally(() => silentServer.close()), /^plain/);
  assert.ok(Date.now() - startTime < 12_000);
});

serverTest("a setting that fde cannot honour is refused by name", async ({ plainServer }) => {
  const url = `postgres://postgres@127.0.0.1:${plainServer.port}`;
  for (const [query, variables, expected] of [
    ["?gssencmode=require", {}, /its url sets gssencmode to "require", expected disable or prefer/],
    ["?tcp_user_timeout=1", {}, /"tcp_user_timeout", which fde does not support/],
    ["", { PGREQUIREPEER: "postgres" }, /PGREQUIREPEER sets "requirepeer"/],
  ]) {
    assert.match(await withEnvironment(variables, () => querySession(url + query).catch(String)), expected);
  }
});

test("a database's identity includes the variables and parameters that select it, and no others", async () => {
  const getIdentity = (url, variables = {}) => withEnvironment(variables, () => getDatabaseIdentity(url));
  assert.is(await getIdentity("postgres://u:p@h/d?sslmode=require", { PGHOST: "x", PGPORT: "5432" }), "h/d");
  assert.is(await getIdentity("postgres:///d", { PGHOST: "x", PGPORT: "1" }), "/d host=x port=1");
  assert.is(await getIdentity("postgres://h/d?dbname=e"), "h/d dbname=e");
  assert.is(await getIdentity("postgres://h/d?user=me@example&password=a@b"), "h/d");
  assert.is(await getIdentity("postgres://alice@h"), "h dbname=alice");
  assert.is(await getIdentity("postgres://h/?user=bob"), "h/ dbname=bob");
  assert.is(await getIdentity("postgres://h", { PGUSER: "carol" }), "h dbname=carol");
  assert.is(await getIdentity("postgres://alice@h", { PGDATABASE: "d" }), "h dbname=d");
});

test.run();

// Resolves connection parameters in libpq's order: the URL, then its service, then the PG* environment variables.

import { existsSync } from "node:fs";
import { userInfo } from "node:os";
import { FdeError } from "../../../util/errors.ts";
import { formatList } from "../../../util/format.ts";
import { type ConnectionParameters, parseUrl, throwUrlError } from "./url.ts";
import { readServiceParameters } from "./user-files.ts";

interface ParameterRule {
  /** The environment variable that supplies the default. */
  readonly variable?: string;
  /** The supported values, if they are restricted. An empty list means that the parameter is not supported. */
  readonly values?: readonly string[] | "integer";
}

const TLS_VERSIONS = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];

const PARAMETER_RULES: Readonly<Record<string, ParameterRule>> = {
  host: { variable: "PGHOST" },
  hostaddr: { variable: "PGHOSTADDR" },
  port: { variable: "PGPORT" },
  dbname: { variable: "PGDATABASE" },
  user: { variable: "PGUSER" },
  password: { variable: "PGPASSWORD" },
  passfile: { variable: "PGPASSFILE" },
  service: { variable: "PGSERVICE" },
  options: { variable: "PGOPTIONS" },
  application_name: { variable: "PGAPPNAME" },
  fallback_application_name: {},
  connect_timeout: { variable: "PGCONNECT_TIMEOUT", values: "integer" },
  keepalives: { values: "integer" },
  keepalives_idle: { values: "integer" },
  target_session_attrs: {
    variable: "PGTARGETSESSIONATTRS",
    values: ["any", "read-write", "read-only", "primary", "standby", "prefer-standby"],
  },
  channel_binding: { variable: "PGCHANNELBINDING", values: ["disable", "prefer", "require"] },
  sslmode: { variable: "PGSSLMODE", values: ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"] },
  sslrootcert: { variable: "PGSSLROOTCERT" },
  sslcert: { variable: "PGSSLCERT" },
  sslkey: { variable: "PGSSLKEY" },
  sslpassword: {},
  sslcrl: { variable: "PGSSLCRL" },
  sslnegotiation: { variable: "PGSSLNEGOTIATION", values: ["postgres", "direct"] },
  ssl_min_protocol_version: { variable: "PGSSLMINPROTOCOLVERSION", values: TLS_VERSIONS },
  ssl_max_protocol_version: { variable: "PGSSLMAXPROTOCOLVERSION", values: TLS_VERSIONS },
  // These are supported only with the values that describe what fde does anyway.
  client_encoding: { values: ["UTF8", "utf8", "UTF-8", "utf-8", "auto"] },
  gssencmode: { variable: "PGGSSENCMODE", values: ["disable", "prefer"] },
  load_balance_hosts: { variable: "PGLOADBALANCEHOSTS", values: ["disable"] },
  sslcertmode: { variable: "PGSSLCERTMODE", values: ["allow"] },
  sslcompression: { values: ["0"] },
  sslsni: { variable: "PGSSLSNI", values: ["1"] },
  // Ignoring these variables would skip a security check that the user asked for.
  require_auth: { variable: "PGREQUIREAUTH", values: [] },
  requirepeer: { variable: "PGREQUIREPEER", values: [] },
  sslcrldir: { variable: "PGSSLCRLDIR", values: [] },
};

const DEFAULT_PORT = "5432";
/** The default socket directories of Linux distributions' builds of libpq, and of PostgreSQL's own. */
export const DEFAULT_SOCKET_DIRECTORIES = ["/var/run/postgresql", "/tmp"];

export interface ServerAddress {
  /** The name that a certificate and the password file must match. */
  readonly host: string;
  /** The host name, IP address or socket directory to connect to. */
  readonly address: string;
  readonly port: number;
}

/** Throws unless `keyword` is supported with `value`. `origin` names where it was set. */
function validateParameter(keyword: string, value: string, origin: string): void {
  const values = Object.hasOwn(PARAMETER_RULES, keyword) ? PARAMETER_RULES[keyword]?.values : [];
  if (!values) return;
  if (values.length === 0)
    throw new FdeError("data", `${origin} sets "${keyword}", which fde does not support. Remove it.`);
  if (values === "integer" ? /^\s*[-+]?\d+\s*$/.test(value) : values.includes(value)) return;
  const expected = values === "integer" ? "an integer" : formatList(values, "or");
  throw new FdeError("data", `${origin} sets ${keyword} to "${value}", expected ${expected}.`);
}

/** Returns the validated parameters that `url`, its service and the environment set. */
export function resolveParameters(url: unknown): ConnectionParameters {
  const parameters: Record<string, string> = Object.create(null);
  const addDefaults = (defaults: ConnectionParameters, origin: string): void => {
    for (const [keyword, value] of Object.entries(defaults)) {
      if (value === undefined || keyword in parameters) continue;
      validateParameter(keyword, value, origin);
      parameters[keyword] = value;
    }
  };
  addDefaults(parseUrl(url), "its url");
  const service = parameters.service ?? process.env.PGSERVICE;
  if (service) addDefaults(readServiceParameters(service), `the service "${service}"`);
  for (const [keyword, { variable }] of Object.entries(PARAMETER_RULES)) {
    if (variable) addDefaults({ [keyword]: process.env[variable] || undefined }, variable);
  }
  if (process.env.PGREQUIRESSL?.startsWith("1")) parameters.sslmode ??= "require";
  return parameters;
}

export const getUserName = ({ user }: ConnectionParameters): string => user || userInfo().username;

export const getDatabaseName = (parameters: ConnectionParameters): string =>
  parameters.dbname || getUserName(parameters);

function parsePort(text: string): number {
  const port = /^\s*\d+\s*$/.test(text) ? Number(text) : 0;
  return port >= 1 && port <= 65_535 ? port : throwUrlError("or PGPORT has an invalid port, expected 1 to 65535.");
}

const findDefaultHost = (port: number): string =>
  DEFAULT_SOCKET_DIRECTORIES.find((directory) => existsSync(`${directory}/.s.PGSQL.${port}`)) ?? "localhost";

/** Returns the servers to try, in order. */
export function listServerAddresses(parameters: ConnectionParameters): ServerAddress[] {
  const splitList = (list: string | undefined): string[] => (list ? list.split(",") : []);
  const hosts = splitList(parameters.host);
  const addresses = splitList(parameters.hostaddr);
  const ports = splitList(parameters.port);
  const serverCount = addresses.length || hosts.length || 1;
  if (hosts.length > 0 && hosts.length !== serverCount)
    throwUrlError(`has ${hosts.length} host values and ${serverCount} hostaddr values, expected equal numbers.`);
  if (ports.length > 1 && ports.length !== serverCount)
    throwUrlError(`has ${ports.length} ports, expected 1 or one for each host.`);
  return Array.from({ length: serverCount }, (_, index) => {
    const port = parsePort(ports[ports.length > 1 ? index : 0] || DEFAULT_PORT);
    const host = hosts[index] || addresses[index] || findDefaultHost(port);
    return { host, address: addresses[index] || host, port };
  });
}

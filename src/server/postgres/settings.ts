// The run-time parameters of a connection. A value that would change results, and that is not implemented, is refused.
import { getOwnProperty } from "../../util/collections.ts";
import { throwSqlError } from "./errors.ts";
import type { StartupParameters } from "./handshake.ts";

/** Values by lower-case name. */
export type Settings = Readonly<Record<string, string>>;

interface SettingDefinition {
  readonly defaultValue: string;
  /** Returns the value to store, or undefined to refuse `value`. A setting without `parse` cannot be changed. */
  readonly parse?: (value: string) => string | undefined;
  /** Describes the values that `parse` accepts. Defaults to `defaultValue`. */
  readonly expected?: string;
  /** The name under which each change is reported to the client. */
  readonly reportedName?: string;
}

/** Defines a setting whose value never changes, and which may be set to the equivalent values that `pattern` matches. */
const defineConstant = (defaultValue: string, pattern?: RegExp, reportedName?: string): SettingDefinition => ({
  defaultValue,
  parse: pattern && ((value) => (pattern.test(value) ? defaultValue : undefined)),
  reportedName,
});

const defineChoice = (defaultValue: string, pattern: RegExp, expected: string): SettingDefinition => ({
  defaultValue,
  parse: (value) => (pattern.test(value) ? value : undefined),
  expected,
});

const MILLISECONDS_PER_UNIT = { ms: 1, s: 1000, min: 60_000, h: 3_600_000, d: 86_400_000 };
const DURATION_PATTERN = /^(\d+(?:\.\d+)?) ?(ms|s|min|h|d)?$/;

function parseTimeZone(value: string): string | undefined {
  // The JDBC driver sends a fixed offset in POSIX form, whose sign is that of the Etc zones.
  const [, sign, hours] = /^(?:GMT|UTC)([+-])0?(\d+)(?::00)?$/i.exec(value) ?? [];
  const name = hours ? `Etc/GMT${sign}${hours}` : value;
  try {
    // PostgreSQL reads "+05:00" as west of Greenwich, and newer versions of Intl as east.
    if (!/^[a-z]/i.test(name)) return undefined;
    const { timeZone } = new Intl.DateTimeFormat("en", { timeZone: name }).resolvedOptions();
    return timeZone.toLowerCase() === name.toLowerCase() ? timeZone : name;
  } catch {
    return undefined;
  }
}

const ISOLATION = defineChoice(
  "repeatable read",
  /^(serializable|repeatable read|read (un)?committed)$/i,
  "an isolation level",
);
const BOOLEAN_PATTERN = /^(on|off|true|false|0|1)$/i;

const DEFINITIONS: Readonly<Record<string, SettingDefinition>> = {
  server_version: defineConstant("16.4", undefined, "server_version"),
  server_version_num: defineConstant("160004"),
  server_encoding: defineConstant("UTF8", undefined, "server_encoding"),
  // SQL_ASCII asks for no conversion.
  client_encoding: defineConstant("UTF8", /^'?(utf-?8|unicode|sql_ascii)'?$/i, "client_encoding"),
  datestyle: defineConstant("ISO, MDY", /^iso(, ?(mdy|ymd|dmy))?$/i, "DateStyle"),
  intervalstyle: defineConstant("postgres", /^postgres$/i, "IntervalStyle"),
  integer_datetimes: defineConstant("on", undefined, "integer_datetimes"),
  standard_conforming_strings: defineConstant("on", /^(on|true)$/i, "standard_conforming_strings"),
  is_superuser: defineConstant("off", undefined, "is_superuser"),
  default_transaction_read_only: defineConstant("on", BOOLEAN_PATTERN, "default_transaction_read_only"),
  transaction_read_only: defineConstant("on", BOOLEAN_PATTERN),
  bytea_output: defineConstant("hex", /^hex$/i),
  max_identifier_length: defineConstant("63"),
  timezone: {
    defaultValue: "UTC",
    parse: parseTimeZone,
    expected: "a name such as Europe/Paris",
    reportedName: "TimeZone",
  },
  application_name: { defaultValue: "", parse: (value) => value.slice(0, 63), reportedName: "application_name" },
  search_path: defineChoice('"$user", public', /(^|,) *"?public"? *(,|$)/, "a list that includes public"),
  statement_timeout: defineChoice("0", DURATION_PATTERN, "a duration such as 30s"),
  extra_float_digits: defineChoice("1", /^-?\d+$/, "an integer"),
  transaction_isolation: ISOLATION,
  default_transaction_isolation: ISOLATION,
};

/** Settings that tune PostgreSQL's planner, locks or logging, and so cannot change a result. */
const IGNORED_SETTING =
  /^(enable_\w*(scan|join|loop|agg|sort|material|memoize)|jit\w*|log_\w+|max_parallel_\w+|tcp_\w+|\w+_cost|work_mem|client_min_messages|lock_timeout|idle_\w+_timeout|row_security|synchronize_seqscans|synchronous_commit|escape_string_warning|plan_cache_mode|geqo)$/;

/** Returns `settings` with `name` set to `value`. Throws if the setting or the value is not supported. */
export function applySetting(settings: Settings, name: string, value: string): Settings {
  if (IGNORED_SETTING.test(name)) return settings;
  const definition = getOwnProperty(DEFINITIONS, name);
  if (!definition) throwSqlError("undefinedObject", `fde serve has no configuration parameter "${name}"`);
  const { parse, defaultValue, expected = `"${defaultValue}"` } = definition;
  const parsedValue = value.length <= 1000 ? parse?.(value) : undefined;
  if (parsedValue === undefined)
    throwSqlError("invalidParameterValue", `parameter "${name}" must be ${expected}, but is "${value}"`);
  return { ...settings, [name]: parsedValue };
}

/** Returns the settings that a connection starts with. The time zone defaults to the project's. */
export function createSettings(timezone: string, parameters: StartupParameters): Settings {
  const { user, database, options = "", ...assignments } = parameters;
  const optionAssignments = [...options.matchAll(/(?:-c\s*|--)([\w.-]+)=((?:\\.|\S)*)/g)].map(
    ([, name = "", value = ""]) => [name.replaceAll("-", "_"), value.replace(/\\(.)/g, "$1")],
  );
  const defaults = Object.entries(DEFINITIONS).map(([name, { defaultValue }]) => [name, defaultValue]);
  let settings: Settings = { ...Object.fromEntries(defaults), timezone };
  for (const [name = "", value = ""] of [...optionAssignments, ...Object.entries(assignments)])
    settings = applySetting(settings, name.toLowerCase(), value);
  return settings;
}

/** Lists the name and value of each reported setting that differs from `previous`. */
export const listReportedChanges = (previous: Settings, current: Settings): [string, string][] =>
  Object.entries(DEFINITIONS).flatMap(([name, { reportedName }]) =>
    reportedName && previous[name] !== current[name] ? [[reportedName, current[name] ?? ""] as [string, string]] : [],
  );

export const getDisplayName = (name: string): string => getOwnProperty(DEFINITIONS, name)?.reportedName ?? name;

/** Returns `statement_timeout` in seconds, or infinity if it is disabled. */
export function getStatementTimeout(settings: Settings): number {
  const [, amount, unit = "ms"] = DURATION_PATTERN.exec(settings.statement_timeout ?? "") ?? [];
  const milliseconds = Number(amount) * MILLISECONDS_PER_UNIT[unit as keyof typeof MILLISECONDS_PER_UNIT];
  return milliseconds / 1000 || Number.POSITIVE_INFINITY;
}

// Converts text and other types to dates and times. DuckDB's casts drop offsets and read 01/02/03 as the year 1.
import { quoteLiteral } from "../../sql/quote.ts";
import type { DateOrder, SqlValue } from "../layout.ts";
import {
  buildCaseSql,
  buildHasDigitSql,
  buildLetSql,
  buildMatchSql,
  buildReplaceSql,
  buildTrimSql,
  buildTryCastSql,
  buildWhenSql,
} from "./expressions.ts";
import { buildNanosecondInstantSql, isNanosecondInstant } from "./nanosecond-instants.ts";
import { parseNumber } from "./numbers.ts";

export interface TimeRules {
  readonly timezone: string;
  readonly zone?: string | undefined;
  readonly formats: readonly string[];
  readonly orders: readonly DateOrder[];
}

const INSTANT_TYPE = "TIMESTAMP WITH TIME ZONE";
const EPOCH_SCALES: Readonly<Record<string, number>> = { epoch_s: 6, epoch_ms: 3, epoch_us: 0 };

const ISO_PATTERN = String.raw`\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,6})?`;
const OFFSET_PATTERN = String.raw`[+-][01]\d(?::?[0-5]\d){0,2}`;
const CLOCK_PATTERN = String.raw`(\d\d?:\d\d(?::\d\d(?:[.,]\d{1,6}0*)?)?) ?([ap]m)?`;
const ZONE_PATTERN = String.raw`Z|(?:UTC|GMT)?(?:${OFFSET_PATTERN})?(?: UTC)?|[a-z]+/[\w/+-]+`;
const TIMESTAMP_PATTERN = String.raw`(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?(.*?\d)(?:(?:T|,? +)${CLOCK_PATTERN} ?(${ZONE_PATTERN}))?$`;
const COMPACT_PATTERN = String.raw`^(\d{8}T\d\d)(\d\d)(\d\d)`;

const buildStrptimeSql = (text: string, ...patterns: string[]) =>
  `try_strptime(${text}, [${patterns.map(quoteLiteral)}])`;
const toDateIfMidnight = (wallTime: string) => buildLetSql(wallTime, "_m", buildWhenSql("_m = _m::DATE", "_m::DATE"));

/** Returns conversions to `type` from a wall-clock time in the column's zone, from one in UTC, and from an instant. */
function createConverters(type: string, { timezone, zone = timezone }: TimeRules) {
  const toUtcTime = (instantSql: string) => `make_timestamp(epoch_us(${instantSql}))`;
  // Time zone arithmetic costs more than reading the file, and UTC needs none.
  const toLocalTime = (instantSql: string) =>
    timezone === "UTC" ? toUtcTime(instantSql) : `(${instantSql})::TIMESTAMP`;
  const fromInstant = (sql: string): string => {
    if (type !== "DATE") return type === INSTANT_TYPE ? sql : toLocalTime(sql);
    return buildLetSql(
      sql,
      "_i",
      `coalesce(${toDateIfMidnight(toLocalTime("_i"))}, ${toDateIfMidnight(toUtcTime("_i"))})`,
    );
  };
  const createZoneConverter = (zoneName: string) => (sql: string) => {
    if (type === "TIMESTAMP" && zoneName === timezone) return sql;
    return fromInstant(
      zoneName === "UTC" ? `make_timestamptz(epoch_us(${sql}))` : `timezone(${quoteLiteral(zoneName)}, ${sql})`,
    );
  };
  return {
    fromInstant,
    fromUtc: createZoneConverter("UTC"),
    fromWall: type === "DATE" ? toDateIfMidnight : createZoneConverter(zone),
  };
}

function parseDate(text: string, orders: readonly DateOrder[]): string {
  const parseUnambiguous = (yearPattern: string, getCondition: (order: DateOrder) => string | false) => {
    const candidates = orders.flatMap((order) => {
      const pattern = [...order].map((part) => (part === "y" ? yearPattern : `%${part}`)).join("-");
      const condition = getCondition(order);
      return condition ? [buildWhenSql(condition, buildStrptimeSql("_d", pattern))] : [];
    });
    return buildLetSql(`list_distinct([${candidates}]::TIMESTAMP[])`, "_r", buildWhenSql("len(_r) = 1", "_r[1]"));
  };
  const buildBranch = (pattern: string, day: string): [string, string] => [buildMatchSql("_d", pattern), day];
  const monthNameFormats = ["%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y"];
  const day = buildCaseSql([
    buildBranch(String.raw`\d{4}-\d\d?-\d\d?`, buildStrptimeSql("_d", "%Y-%m-%d")),
    buildBranch(String.raw`(19|20)\d{6}`, buildStrptimeSql("_d", "%Y%m%d")),
    buildBranch(
      String.raw`\d\d?-\d\d?-\d{4}`,
      parseUnambiguous("%Y", (order) => order !== "ymd" && "true"),
    ),
    buildBranch(
      String.raw`\d\d?-\d\d?-\d\d`,
      parseUnambiguous("%y", (order) => (order === "ymd" ? "strlen(_d) = 8" : "true")),
    ),
    buildBranch(String.raw`\w+-\w+-\d{4}`, buildStrptimeSql("_d", ...monthNameFormats)),
    buildBranch(String.raw`\d\d?-\pL{3}-\d\d`, buildStrptimeSql("_d", "%d-%b-%y")),
  ]);
  return buildLetSql(buildReplaceSql(text, "[-/., ]+", "-"), "_d", `(${day})::DATE`);
}

function parseClock(clock: string, meridiem: string): string {
  const digits = `replace(${clock}, ',', '.')`;
  const twelveHourTime = buildStrptimeSql(`${digits} || upper(${meridiem})`, "%I:%M%p", "%I:%M:%S%p", "%I:%M:%S.%f%p");
  return buildCaseSql([[`${meridiem} = ''`, buildTryCastSql(digits, "TIME")]], `${twelveHourTime}::TIME`);
}

export function parseTime(text: string, formats: readonly string[]): string {
  const parts = `regexp_extract(${buildTrimSql(text)}, ${quoteLiteral(`(?i)^${CLOCK_PATTERN}$`)}, ['clock', 'half'])`;
  const formatParsers =
    formats.length > 0
      ? [buildWhenSql(buildHasDigitSql(text), `${buildStrptimeSql(buildTrimSql(text), ...formats)}::TIME`)]
      : [];
  return `coalesce(${[...formatParsers, buildLetSql(parts, "_p", parseClock("_p.clock", "_p.half"))]})`;
}

/** Builds SQL that parses any common date or timestamp format by splitting it into components. */
function parseCommonFormats(text: string, type: string, rules: TimeRules): string {
  const { fromWall, fromInstant } = createConverters(type, rules);
  const expandedText = buildReplaceSql(buildTrimSql(text), COMPACT_PATTERN, String.raw`\1:\2:\3`);
  const parts = `regexp_extract(${expandedText}, ${quoteLiteral(TIMESTAMP_PATTERN)}, ['day', 'clock', 'half', 'zone'])`;
  const time = buildCaseSql([["_p.clock = ''", "TIME '00:00'"]], parseClock("_p.clock", "_p.half"));
  const offset = `coalesce(nullif(regexp_extract(_p.zone, '[+-][0-9:]+'), ''), 'Z')`;
  // Only a region names a zone: BST would be read as Bangladesh.
  const zone = buildCaseSql([["contains(_p.zone, '/')", "' ' || _p.zone"]], offset);
  const zoned = buildTryCastSql(`_w::VARCHAR || ${zone}`, INSTANT_TYPE);
  const converted = buildCaseSql([["_p.zone = ''", fromWall("_w")]], fromInstant(zoned));
  const value = type === "DATE" ? `coalesce(${toDateIfMidnight("_w")}, ${converted})` : converted;
  return buildLetSql(parts, "_p", buildLetSql(`${parseDate("_p.day", rules.orders)} + ${time}`, "_w", value));
}

function parseWithFormat(text: string, type: string, format: string, rules: TimeRules): string {
  const { fromWall, fromUtc, fromInstant } = createConverters(type, rules);
  const scale = EPOCH_SCALES[format];
  if (scale !== undefined) {
    const exact = `replace((${parseNumber(text, `DECIMAL(18,${scale})`, "likely")})::VARCHAR, '.', '')::BIGINT`;
    // Up to the year 5138: more digits mean a finer unit.
    const integerMicros = `${text}::BIGINT * ${10 ** scale}`;
    const micros = buildCaseSql(
      [[buildMatchSql(text, `-?\\d{1,${17 - scale}}`), integerMicros]],
      buildLetSql(exact, "_e", buildWhenSql("abs(_e) < 1e17", "_e")),
    );
    return fromUtc(`make_timestamp(${micros})`);
  }
  const parsed = buildStrptimeSql(buildTrimSql(text), format);
  // %Y would accept the 20 of 1/22/20 as a year, and any pattern reads the word "epoch" as 1900.
  const yearPattern = format.includes("%Y") ? String.raw`\d{4}` : String.raw`\d`;
  const checked = buildWhenSql(`regexp_matches(${text}, ${quoteLiteral(yearPattern)})`, parsed);
  if (/%z/i.test(format)) return fromInstant(checked);
  return (/(Z|UTC|GMT)$/.test(format) ? fromUtc : fromWall)(`(${checked})::TIMESTAMP`);
}

export function parseTemporal(text: string, type: string, rules: TimeRules): string {
  if (type === "TIMESTAMP_NS") {
    const micros = parseTemporal(buildReplaceSql(text, String.raw`(:\d\d\.\d{6})\d{1,3}`, "\\1"), "TIMESTAMP", rules);
    const nanos = String.raw`rpad(regexp_extract(${text}, ':\d\d\.\d{6}(\d{1,3})', 1), 3, '0')::INTEGER`;
    return buildLetSql(micros, "_u", `try(make_timestamp_ns(epoch_us(_u) * 1000 + ${nanos}))`);
  }
  const { fromWall, fromUtc, fromInstant } = createConverters(type, rules);
  const buildLikeSql = (pattern: string) => `${text} LIKE ${quoteLiteral(pattern)} AND ${text} >= '0'`;
  const dateBranch: [string, string] = [
    buildLikeSql("____-__-__"),
    type === "DATE" ? buildTryCastSql(text, type) : fromWall(buildTryCastSql(text, "TIMESTAMP")),
  ];
  const timestampBranches: [string, string][] = [
    [buildLikeSql("____-__-_____:__:__"), fromWall(buildTryCastSql(text, "TIMESTAMP"))],
    [
      `${buildLikeSql("____-__-_____:__:__Z")} OR ${buildMatchSql(text, `${ISO_PATTERN}Z`)}`,
      fromUtc(buildTryCastSql(text, "TIMESTAMP")),
    ],
    [buildMatchSql(text, ISO_PATTERN), fromWall(buildTryCastSql(text, "TIMESTAMP"))],
    [buildMatchSql(text, ISO_PATTERN + OFFSET_PATTERN), fromInstant(buildTryCastSql(text, INSTANT_TYPE))],
  ];
  // If formats are declared, the only fallback is ISO 8601, which the xlsx reader produces for dates.
  const fallbackCondition =
    rules.formats.length > 0 ? buildMatchSql(text, String.raw`\d{4}-\d\d-\d\d.*`) : buildHasDigitSql(text);
  const fallback = buildCaseSql([
    ...(type === "DATE" ? [dateBranch] : [...timestampBranches, dateBranch]),
    [fallbackCondition, parseCommonFormats(text, type, rules)],
  ]);
  return `coalesce(${[...rules.formats.map((format) => parseWithFormat(text, type, format, rules)), fallback]})`;
}

/** Converts between two of the date and timestamp types. */
export function convertTemporal(value: SqlValue, type: string, rules: TimeRules): string {
  const { sql, type: from } = value;
  const { fromWall, fromInstant } = createConverters(type, rules);
  const mayRound = rules.formats.some((format) => format.includes("%n"));
  const instant = isNanosecondInstant(from) ? buildNanosecondInstantSql(value) : undefined;
  if (type === "TIMESTAMP_NS")
    return parseTemporal(instant?.utcText ?? `${sql}::VARCHAR`, type, { ...rules, formats: [] });
  if (instant)
    return fromInstant(mayRound ? instant.rounded : buildWhenSql(instant.isWholeMicroseconds, instant.rounded));
  if (from === INSTANT_TYPE) return fromInstant(sql);
  const timestamp = buildTryCastSql(sql, "TIMESTAMP");
  return fromWall(
    from === "TIMESTAMP_NS" && !mayRound ? buildWhenSql(`epoch_ns(${sql}) % 1000 = 0`, timestamp) : timestamp,
  );
}

const FIRST_PART: Readonly<Record<DateOrder, string>> = { dmy: "day", mdy: "month", ymd: "year" };

/** Replacements that, applied in order, turn a numeric date and its time into a day-first strptime pattern. */
const PATTERN_REPLACEMENTS: readonly (readonly [string, string])[] = [
  [String.raw`^\d+(\D)\d+(\D)\d{4}`, String.raw`%d\1%m\2%Y`],
  [String.raw`^\d+(\D)\d+(\D)\d\d`, String.raw`%d\1%m\2%y`],
  [`${OFFSET_PATTERN}$`, "%z"],
  [String.raw` [A-Za-z]+/[\w/+-]+$`, " %Z"],
  [String.raw`\d\d?:\d\d`, "%H:%M"],
  [String.raw`%M:\d\d`, "%M:%S"],
  [String.raw`%S([.,])\d+`, String.raw`%S\1%f`],
  ["%H(.*)[AaPp][Mm]", String.raw`%I\1%p`],
];

/** Builds the hint for an ambiguous date. A format must match the whole value, so both suggestions derive from it. */
function buildAmbiguousDateHint(text: string): string {
  const dayFirst = PATTERN_REPLACEMENTS.reduce(
    (sql, [pattern, replacement]) => buildReplaceSql(sql, pattern, replacement),
    buildTrimSql(text),
  );
  const monthFirst = buildReplaceSql("_f", "%d(.)%m", String.raw`%m\1%d`);
  const prefix = quoteLiteral("The order of day and month is in doubt: set the column's `format`, such as \"");
  return buildLetSql(dayFirst, "_f", `${prefix} || _f || '" or "' || ${monthFirst} || '".'`);
}

export function buildTemporalHint(text: string, type: string, { formats, orders }: TimeRules): string {
  const buildHintBranch = (pattern: string, hint: string): [string, string] => [
    buildMatchSql(text, pattern),
    quoteLiteral(hint),
  ];
  const hasTimeBranch = buildHintBranch(
    String.raw`.*\d:\d\d.*`,
    "It is no date at midnight: declare a TIMESTAMP, or set the column's `format`.",
  );
  const numericDatePattern = String.raw`\s*\d\d?[-/.]\d\d?[-/.]\d\d.*`;
  const ambiguousPattern = String.raw`\s*((0?[1-9]|1[0-2])[-/.]){2}\d{4}.*|\s*(\d\d?[-/.]){2}\d\d(\D.*)?`;
  const formatList = formats.map((format) => `"${format}"`).join(" or ");
  const formatMismatchBranch = buildHintBranch(
    numericDatePattern,
    `Correct it, or give it a \`format\` that fits the whole value: the column has ${formatList}.`,
  );
  const ambiguousBranch: [string, string] = [buildMatchSql(text, ambiguousPattern), buildAmbiguousDateHint(text)];
  const buildOrderBranch = (order: DateOrder) =>
    buildHintBranch(
      numericDatePattern,
      `The file's dates start with the ${FIRST_PART[order]}. Correct it, or set the column's \`format\`.`,
    );
  return buildCaseSql(
    [
      ...(formats.length > 0 ? [formatMismatchBranch] : orders.length > 1 ? [ambiguousBranch] : []),
      ...(type === "DATE" ? [hasTimeBranch] : []),
      ...(orders.length === 1 ? orders.map(buildOrderBranch) : []),
      buildHintBranch(
        String.raw`\d{5}(\.\d+)?`,
        "If it is a spreadsheet's day number, format the cells as dates and save again.",
      ),
      buildHintBranch(
        String.raw`.*:\d\d\.\d{7}.*`,
        "It is finer than a microsecond: declare a TIMESTAMP_NS, or a `format` with %n.",
      ),
      buildHintBranch(
        String.raw`-?[\d.]+`,
        'If it counts from 1970, set the column\'s `format` to "epoch_s", "epoch_ms" or "epoch_us".',
      ),
    ],
    quoteLiteral("Correct it, or set the column's `format`."),
  );
}

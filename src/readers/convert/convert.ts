// Builds SQL that converts any value to any declared type and never raises: the result is exact, or NULL.

import { INSTANT_TYPE } from "../../compiler/sources/instants.ts";
import { isExactCast } from "../../engine/types.ts";
import { quoteIdentifier, quoteLiteral } from "../../sql/quote.ts";
import { formatColumnErrorPrefix } from "../error-text.ts";
import type { DecimalMark, SqlValue } from "../layout.ts";
import { normalizeFieldName } from "../match.ts";
import {
  buildCaseSql,
  buildLetSql,
  buildMatchSql,
  buildMembershipSql,
  buildReplaceSql,
  buildTrimSql,
  buildTryCastSql,
  buildWhenSql,
} from "./expressions.ts";
import { mapLeaves } from "./leaves.ts";
import { formatInt96 } from "./nanosecond-instants.ts";
import { buildNumberHint, parseNumber } from "./numbers.ts";
import { buildTemporalHint, convertTemporal, parseTemporal, parseTime, type TimeRules } from "./times.ts";
import {
  getDecimalScale,
  getElementType,
  getStructFields,
  getTypeKind,
  isNumber,
  splitTypeArguments,
} from "./types.ts";

export interface ConversionRules extends TimeRules {
  readonly mark: DecimalMark;
  readonly nulls: readonly string[];
}

const DEFAULT_NULL_MARKERS = ["", "na", "n/a", "#n/a", "<na>", "null", "(null)", "none", "nil", "nan", "nat", "\\n"];
const TRUE_WORDS = ["true", "t", "yes", "y", "on", "1", "1.0"];
const FALSE_WORDS = ["false", "f", "no", "n", "off", "0", "0.0"];

const isNested = (type: string): boolean => ["list", "struct", "map"].includes(getTypeKind(type));

function buildTextSql(value: SqlValue): string {
  const { sql, type } = mapLeaves(value, formatInt96);
  if (type === "VARCHAR") return sql;
  if (type === "JSON") return `(${sql} ->> '$')`;
  return type === "BLOB" ? `try(decode(${sql}))` : isNested(type) ? `to_json(${sql})::VARCHAR` : `${sql}::VARCHAR`;
}

/** Builds a condition that is true if `value` is not a null marker, so that converting it to NULL is a failure. */
function buildHasValueSql(value: SqlValue, type: string, rules: ConversionRules): string {
  if (!["VARCHAR", "JSON"].includes(value.type)) return `${value.sql} IS NOT NULL`;
  const text = buildTextSql(value);
  const defaultNullChecks =
    type === "VARCHAR" ? [] : [buildMembershipSql(`lower(${buildTrimSql(text)})`, DEFAULT_NULL_MARKERS)];
  const declaredNullChecks =
    rules.nulls.length > 0
      ? [buildMembershipSql(text, rules.nulls), buildMembershipSql(buildTrimSql(text), rules.nulls)]
      : [];
  return buildCaseSql(
    [[`${text} IS NULL`, "false"]],
    `NOT (${[...defaultNullChecks, ...declaredNullChecks, "false"].join(" OR ")})`,
  );
}

export const buildFailureCondition = (
  value: SqlValue,
  converted: string,
  type: string,
  rules: ConversionRules,
): string => buildCaseSql([[`${converted} IS NOT NULL`, "false"]], buildHasValueSql(value, type, rules));

function convertList(
  list: string,
  getElement: (item: string) => SqlValue,
  type: string,
  rules: ConversionRules,
): string {
  const item = getElement("_item");
  const pair = buildLetSql(
    buildConversionSql(item, type, rules),
    "_v",
    `{v: _v, bad: ${buildFailureCondition(item, "_v", type, rules)}}`,
  );
  const allValid = "NOT list_contains(list_transform(_all, lambda _one: _one.bad), true)";
  const pairs = `list_transform(${list}, lambda _item: ${pair})`;
  return buildLetSql(pairs, "_all", buildWhenSql(allValid, "list_transform(_all, lambda _one: _one.v)"));
}

function convertStruct(
  presenceCondition: string,
  getMember: (name: string) => SqlValue | undefined,
  type: string,
  rules: ConversionRules,
): string {
  const members = getStructFields(type).map((column) => ({ ...column, value: getMember(column.name) }));
  const assignments = members.map(({ name, type, value }) => {
    return `${quoteIdentifier(name)} := ${value ? buildConversionSql(value, type, rules) : `NULL::${type}`}`;
  });
  const validityChecks = members.flatMap(({ name, type, value }) => {
    return value
      ? [`NOT ${buildFailureCondition(value, `struct_extract(_s, ${quoteLiteral(name)})`, type, rules)}`]
      : [];
  });
  return buildLetSql(
    `struct_pack(${assignments.join(", ")})`,
    "_s",
    buildWhenSql([presenceCondition, ...validityChecks].join(" AND "), "_s"),
  );
}

/** Converts between two lists, structs or maps, member by member. */
function convertNested({ sql, type: from }: SqlValue, type: string, rules: ConversionRules): string {
  if (getTypeKind(type) === "list") {
    return buildTryCastSql(
      convertList(sql, (item) => ({ sql: item, type: getElementType(from) }), getElementType(type), rules),
      type,
    );
  }
  if (getTypeKind(type) === "map") {
    const getEntryType = (mapType: string) =>
      `STRUCT(${splitTypeArguments(mapType).map((part, index) => `"${index ? "value" : "key"}" ${part}`)})`;
    const entries = convertList(
      `map_entries(${sql})`,
      (item) => ({ sql: item, type: getEntryType(from) }),
      getEntryType(type),
      rules,
    );
    return buildLetSql(entries, "_entries", "try(map_from_entries(_entries))");
  }
  const members = getStructFields(from);
  const getMember = (memberName: string): SqlValue | undefined => {
    const field =
      members.find(({ name }) => name === memberName) ??
      members.find(({ name }) => normalizeFieldName(name) === normalizeFieldName(memberName));
    return field && { sql: `struct_extract(${sql}, ${quoteLiteral(field.name)})`, type: field.type };
  };
  return convertStruct(`${sql} IS NOT NULL`, getMember, type, rules);
}

/** Parses `text` as JSON, and converts it to the nested `type`. */
function parseNested(text: string, type: string, outerRules: ConversionRules): string {
  const rules: ConversionRules = { ...outerRules, mark: "likely" };
  // Quoting numbers preserves their digits, but would change the meaning of a JSON member.
  const quoted = buildReplaceSql(text, String.raw`"((?:[^"\\]|\\.)*)"|(-?\d[\d.eE+-]*)`, String.raw`"\1\2"`);
  const jsonText = /\bJSON\b/.test(type)
    ? text
    : buildCaseSql([[String.raw`regexp_matches(${text}, '[\d.]{17}|\.\d*0\b')`, quoted]], text);
  const containerType = getTypeKind(type) === "list" ? "JSON[]" : "MAP(VARCHAR, JSON)";
  const parsed = buildTryCastSql(buildTryCastSql(jsonText, "JSON"), containerType);
  if (getTypeKind(type) !== "struct")
    return buildLetSql(parsed, "_j", convertNested({ sql: "_j", type: containerType }, type, rules));
  const getMember = (name: string): SqlValue => {
    const nameMatches = `${buildReplaceSql("lower(_entry.key)", "[\\s_-]", "")} = ${quoteLiteral(normalizeFieldName(name))}`;
    const normalizedMatch = `list_filter(map_entries(_j), lambda _entry: ${nameMatches})[1].value`;
    return {
      sql: buildCaseSql([[`map_contains(_j, ${quoteLiteral(name)})`, `_j[${quoteLiteral(name)}]`]], normalizedMatch),
      type: "JSON",
    };
  };
  return buildLetSql(parsed, "_j", convertStruct("_j IS NOT NULL", getMember, type, rules));
}

function parseText(text: string, type: string, rules: ConversionRules): string {
  if (isNumber(type)) return parseNumber(text, type, rules.mark);
  if (isNested(type)) return parseNested(text, type, rules);
  switch (getTypeKind(type)) {
    case "text":
      return text;
    case "moment":
      return parseTemporal(text, type, rules);
    case "time":
      return parseTime(text, rules.formats);
    case "blob":
      if (rules.formats.includes("hex")) return `try(unhex(${text}))`;
      return rules.formats.includes("base64") ? `try(from_base64(${text}))` : `encode(${text})`;
    case "json":
      return buildWhenSql(`json_valid(${text})`, `${text}::JSON`);
    case "boolean": {
      const word = `lower(${buildTrimSql(text)})`;
      const isCanonical = buildMembershipSql(text, ["true", "false", "1", "0"]);
      return buildCaseSql([
        [isCanonical, `${text}::BOOLEAN`],
        [buildMembershipSql(word, TRUE_WORDS), "true"],
        [buildMembershipSql(word, FALSE_WORDS), "false"],
      ]);
    }
    default:
      return buildTryCastSql(buildTrimSql(text), type);
  }
}

export function buildConversionSql(value: SqlValue, type: string, rules: ConversionRules): string {
  const { sql, type: from } = value;
  const [sourceKind, targetKind] = [getTypeKind(from), getTypeKind(type)];
  if (sourceKind === "text" || (sourceKind === "json" && targetKind !== "json")) {
    const parseValue = (text: string) => parseText(text, type, rules);
    const converted =
      sourceKind === "text" ? parseValue(sql) : buildLetSql(buildTextSql(value), "_text", parseValue("_text"));
    return rules.nulls.length === 0
      ? converted
      : buildWhenSql(`NOT ${buildMembershipSql(buildTrimSql(buildTextSql(value)), rules.nulls)}`, converted);
  }
  const shiftsTimezone = rules.zone !== undefined && /TIMESTAMP(?! WITH)/.test(type);
  if (from === type && !shiftsTimezone) return sql;
  if (sourceKind === "moment" && targetKind === "moment") return convertTemporal(value, type, rules);
  if (isExactCast(from, type)) return buildTryCastSql(sql, type);
  if (targetKind === "json" && sourceKind !== "blob") return `to_json(${mapLeaves(value, formatInt96).sql})`;
  if (sourceKind === targetKind && isNested(type)) return convertNested(value, type, rules);
  // Formatting a value as text is exact, so the conversion from text applies.
  const convertedText = buildLetSql(buildTextSql(value), "_text", parseText("_text", type, { ...rules, mark: "." }));
  if (from !== "DOUBLE" || !["integer", "decimal"].includes(targetKind)) return convertedText;
  const roundTrips = `abs(${sql}) < 1e${15 - getDecimalScale(type)} AND ${buildTryCastSql(sql, type)}::DOUBLE = ${sql}`;
  return buildCaseSql([
    [roundTrips, buildTryCastSql(sql, type)],
    [`${sql} IS NOT NULL`, convertedText],
  ]);
}

/** Converts `value` to the instant that it denotes. `type` is that of the wall-clock column that it is read into. */
export function convertToInstant(value: SqlValue, type: string, rules: ConversionRules): string {
  if (type !== "TIMESTAMP_NS") return buildConversionSql(value, INSTANT_TYPE, rules);
  const microsecondText = buildReplaceSql(buildTextSql(value), String.raw`(:\d\d\.\d{6})\d{1,3}`, "\\1");
  return buildLetSql(
    microsecondText,
    "_micros",
    buildConversionSql({ sql: "_micros", type: "VARCHAR" }, INSTANT_TYPE, rules),
  );
}

/** Builds SQL for the error message about a `value` that `buildConversionSql` cannot convert. */
export function formatConversionError(name: string, value: SqlValue, type: string, rules: ConversionRules): string {
  const text = `coalesce(${buildTextSql(value)}, ${value.sql}::VARCHAR)`;
  const defaultHint = quoteLiteral("Correct it, or add it to `nulls` if it means no value.");
  const hint = isNumber(type)
    ? buildNumberHint("_bad", rules.mark, defaultHint)
    : getTypeKind(type) === "moment"
      ? buildTemporalHint("_bad", type, rules)
      : isNested(type)
        ? quoteLiteral("Correct it, or declare a type that holds each of its parts exactly.")
        : defaultHint;
  const truncatedText = buildCaseSql([[buildMatchSql("_bad", "(?s).{0,80}"), "_bad"]], "left(_bad, 77) || '...'");
  const typeClause = quoteLiteral(`" is not ${/^[AEIO]/.test(type) ? "an" : "a"} ${type}. `);
  return buildLetSql(
    text,
    "_bad",
    `${quoteLiteral(`${formatColumnErrorPrefix(name)}"`)} || ${truncatedText} || ${typeClause} || ${hint}`,
  );
}

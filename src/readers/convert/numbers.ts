// Converts text to numbers. DuckDB's casts round, and accept 0x10 and 1_0, so they get only text that they read exactly.
import { quoteLiteral } from "../../sql/quote.ts";
import type { DecimalMark } from "../layout.ts";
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
import { getDecimalScale, getTypeKind } from "./types.ts";

const AMBIGUOUS_PATTERNS: Partial<Record<DecimalMark, string>> = {
  likely: String.raw`[+-]?[1-9]\d{0,2},\d{3}`,
  unknown: String.raw`[+-]?[1-9]\d{0,2}[.,]\d{3}`,
};

/** Builds SQL that normalizes any common number format to sign, digits, point and exponent, or returns NULL. */
function normalizeNumber(text: string, mark: DecimalMark): string {
  const [point, group] = mark === "," ? [",", "[. '’\u00a0\u202f]"] : ["\\.", "[, '’\u00a0\u202f]"];
  const integerPattern = String.raw`\d*|[1-9]\d{0,2}(${group}\d{3})+|[1-9]\d?(${group}\d\d)+${group}\d{3}`;
  const signed = buildReplaceSql(
    `replace(${buildTrimSql(text)}, '−', '-')`,
    String.raw`^\((.*)\)$|^(.*\d)-$`,
    String.raw`-\1\2`,
  );
  const isValid = buildMatchSql("_n", String.raw`[+-]?(${integerPattern})(${point}\d*)?([eE][+-]?\d{1,3})?`);
  const unambiguousClause = AMBIGUOUS_PATTERNS[mark] ? ` AND NOT ${buildMatchSql("_n", AMBIGUOUS_PATTERNS[mark])}` : "";
  return buildLetSql(
    signed,
    "_n",
    buildWhenSql(isValid + unambiguousClause, `replace(${buildReplaceSql("_n", group, "")}, ',', '.')`),
  );
}

/** Builds SQL that shifts the point textually, and returns NULL if a nonzero digit lies beyond the scale of `type`. */
function buildExactCastSql(number: string, type: string): string {
  const pattern = quoteLiteral(String.raw`^\+?(-?)(\d*)\.?(\d*)[eE]?(.*)$`);
  const parts = `regexp_extract(${number}, ${pattern}, ['sign', 'whole', 'fraction', 'power'])`;
  const pointIndex = `strlen(_p.whole) + coalesce(${buildTryCastSql("_p.power", "INTEGER")}, 0)`;
  const digitCount = `greatest(0, ${pointIndex} + ${getDecimalScale(type)})::INTEGER`;
  const digits = "(_p.whole || _p.fraction)";
  const scaled = `repeat('0', ${getDecimalScale(type) + 1}) || rpad(${digits}, ${digitCount}, '0')`;
  const decimalText = buildReplaceSql(scaled, String.raw`^0*(\d+)(\d{${getDecimalScale(type)}})$`, String.raw`\1.\2`);
  const fits = `${digits} <> '' AND strlen(rtrim(${digits}, '0')) <= ${digitCount}`;
  return buildLetSql(parts, "_p", buildWhenSql(fits, buildTryCastSql(`_p.sign || rtrim(${decimalText}, '.')`, type)));
}

export function parseNumber(text: string, type: string, mark: DecimalMark): string {
  const isFloat = getTypeKind(type) === "float";
  const maxScale = Math.min(isFloat ? 99 : getDecimalScale(type), mark === "unknown" ? 2 : 99);
  const fraction =
    maxScale === 0 ? "" : `(?:${mark === "," ? "," : "\\."}\\d${maxScale === 99 ? "*" : `{0,${maxScale}}`})?`;
  const isSimple = buildMatchSql(text, `-?\\d${isFloat ? "{1,38}" : "+"}${fraction}`);
  const directCast = buildTryCastSql(mark === "," ? `replace(${text}, ',', '.')` : text, type);
  if (!isFloat)
    return buildCaseSql([
      [isSimple, directCast],
      [buildHasDigitSql(text), buildExactCastSql(normalizeNumber(text, mark), type)],
    ]);
  return buildCaseSql([
    [isSimple, directCast],
    [buildMatchSql(text, String.raw`(?i)\s*[+-]?(nan|inf|infinity)\s*`), buildTryCastSql(text, type)],
    [
      buildHasDigitSql(text),
      buildLetSql(buildTryCastSql(normalizeNumber(text, mark), type), "_f", buildWhenSql("isfinite(_f)", "_f")),
    ],
  ]);
}

export function buildNumberHint(text: string, mark: DecimalMark, defaultHint: string): string {
  const unitHint = "To drop its unit, read it as a VARCHAR and compute the number with `sql`.";
  const decimalMarkHint = 'Its decimal mark is in doubt: set `decimal` to "." or ",".';
  return buildCaseSql(
    [
      [
        `${buildTryCastSql(normalizeNumber(text, mark), "DOUBLE")} IS NOT NULL`,
        quoteLiteral("It does not fit exactly: declare a wider type."),
      ],
      [buildMatchSql(text, String.raw`[-+( ]*\d[\d\s]*[.,][\d.,]*\d[-) ]*`), quoteLiteral(decimalMarkHint)],
      [buildMatchSql(text, String.raw`.*\d.*[\p{Sc}%].*|.*\p{Sc}.*\d.*`), quoteLiteral(unitHint)],
    ],
    defaultHint,
  );
}

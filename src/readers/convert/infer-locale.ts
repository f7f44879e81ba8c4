// Infers a file's decimal mark and date order from its values, to interpret 1,234 and 03/04/2022.
import type { FileSpec } from "../file-spec.ts";
import { type DateOrder, type DecimalMark, type LocaleFormat, listFileColumns, type Row } from "../layout.ts";
import { SAMPLE_SIZE } from "../limits.ts";
import { getTypeKind, isNumber } from "./types.ts";

export const ALL_DATE_ORDERS: readonly DateOrder[] = ["dmy", "mdy", "ymd"];

/** Returns the decimal mark that `text` implies, or its separator if that may be a decimal or a thousands separator. */
function detectDecimalMark(text: string): { decimalMark?: string; ambiguousMark?: string } {
  const digits = /^[-+−(]?([\d.,'’\s]*\d)(?:e[-+]?\d+)?[-)]?$/i.exec(text)?.[1] ?? "";
  const [, ambiguousMark] = /^[1-9]\d{0,2}([.,])\d{3}$/.exec(digits) ?? [];
  if (ambiguousMark) return { ambiguousMark };
  const [, groupSeparator] = /^[1-9]\d{0,2}([.,])(?:\d{2,3}\1)+\d{3}$/.exec(digits) ?? [];
  if (groupSeparator) return { decimalMark: groupSeparator === "," ? "." : "," };
  const [, integerPart = "", decimalMark] = /^(.*)([.,])\d+$/.exec(digits) ?? [];
  return decimalMark && !integerPart.includes(decimalMark) ? { decimalMark } : {};
}

/** Maps each order in which the numeric date `text` is valid to the resulting date. */
function parseDateInAllOrders(text: string): Map<DateOrder, string> {
  const [, a = "", b = "", c = ""] = /^(\d\d?)[-/. ](\d\d?)[-/. ](\d{4}|\d\d)(?!\d)/.exec(text) ?? [];
  const toValidEntry = (order: DateOrder, year: string, month: string, day: string): [DateOrder, string][] =>
    +month >= 1 && +month <= 12 && +day >= 1 && +day <= 31 ? [[order, `${+year}-${+month}-${+day}`]] : [];
  const yearFirst = `${a}${b}${c}`.length === 6 && c.length === 2 ? toValidEntry("ymd", a, b, c) : [];
  return new Map([...toValidEntry("dmy", c, b, a), ...toValidEntry("mdy", c, a, b), ...yearFirst]);
}

/** Reads `SAMPLE_SIZE` rows, and continues while any value is ambiguous. `defaultMark` applies if no value has a mark. */
export async function inferLocale(rows: AsyncIterable<Row>, spec: FileSpec, defaultMark: "likely" | "unknown") {
  const { decimal, nulls = [] } = spec.options;
  const columns = listFileColumns(spec).map(({ type, formats }) => ({
    checksNumbers: isNumber(type) && !decimal,
    checksDates: getTypeKind(type) === "moment" && formats.length === 0,
    orders: null as readonly DateOrder[] | null,
    isAmbiguous: false,
  }));
  const marks = new Set<string>();
  const sample: Row[] = [];
  let hasAmbiguousNumber = false;
  for await (const row of rows) {
    if (sample.length < SAMPLE_SIZE) sample.push(row);
    for (const [index, column] of columns.entries()) {
      const cell = row.cells[index];
      if (row.errorMessage || typeof cell !== "string" || nulls.includes(cell)) continue;
      if (column.checksNumbers) {
        const { decimalMark, ambiguousMark } = detectDecimalMark(cell.trim());
        if (decimalMark) marks.add(decimalMark);
        hasAmbiguousNumber ||= ambiguousMark === "," || (ambiguousMark === "." && defaultMark === "unknown");
      }
      const datesByOrder = column.checksDates ? parseDateInAllOrders(cell.trim()) : undefined;
      if (!datesByOrder?.size) continue;
      column.orders = (column.orders ?? ALL_DATE_ORDERS).filter((order) => datesByOrder.has(order));
      const distinctDates = new Set(column.orders.map((order) => datesByOrder.get(order)));
      column.isAmbiguous = column.orders.length > 1 && (column.isAmbiguous || distinctDates.size > 1);
    }
    const needsMoreRows = (hasAmbiguousNumber && marks.size === 0) || columns.some(({ isAmbiguous }) => isAmbiguous);
    if (sample.length === SAMPLE_SIZE && !needsMoreRows) break;
  }
  const mark = (decimal ??
    (marks.size === 1 ? [...marks][0] : marks.has(",") ? "unknown" : defaultMark)) as DecimalMark;
  // If a column's dates contradict each other, no order is inferred.
  const localeFormat: LocaleFormat = { mark, orders: columns.map(({ orders }) => (orders?.length ? orders : null)) };
  return { localeFormat, sample };
}

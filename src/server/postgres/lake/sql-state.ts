// Chooses the SQLSTATE for an error of DuckDB or of the sandbox.
import { translateError } from "../../../engine/errors.ts";
import { getErrorCode, getErrorMessage, hasErrorKind } from "../../../util/errors.ts";
import { createSqlError, type SqlCondition, SqlError } from "../errors.ts";

/** The first pattern that matches DuckDB's message applies. */
const CONDITIONS: readonly (readonly [RegExp, SqlCondition])[] = [
  [/^(Invalid Input Error: )?Division by zero/, "divisionByZero"],
  [/^Out of Range Error|^Conversion Error.*(out of range for|Casting value)/, "numericValueOutOfRange"],
  [/^Conversion Error.*(date|time(stamp)?) field/, "invalidDatetimeFormat"],
  [/^Conversion Error/, "invalidTextRepresentation"],
  [/^Invalid Input Error: More than one row/, "cardinalityViolation"],
  [/^Binder Error: Ambiguous reference/, "ambiguousColumn"],
  [/^Binder Error.*(Referenced column|does not have a column)/, "undefinedColumn"],
  [/^Binder Error: Referenced table/, "undefinedTable"],
  [/^Binder Error.*GROUP BY/, "groupingError"],
  [/^Binder Error: (No function matches|Cannot compare)|^Catalog Error.*Function with name/, "undefinedFunction"],
  [/^Catalog Error/, "undefinedObject"],
  [/^Binder Error/, "syntaxErrorOrAccessRuleViolation"],
  [/^Parser Error/, "syntaxError"],
  [/^Permission Error/, "insufficientPrivilege"],
  [/^Not implemented Error/, "featureNotSupported"],
  [/^IO Error/, "ioError"],
  [/^Invalid (Input|type) Error/i, "dataException"],
];

/** Returns an error without a SQLSTATE if the engine may be unusable, and the server then replaces the process. */
export function toLakeError(cause: unknown): Error {
  if (cause instanceof SqlError) return cause;
  const error = translateError(cause);
  const code = getErrorCode(error);
  if (code === "TABLE_NOT_FOUND") return createSqlError("undefinedTable", error.message);
  if (hasErrorKind(error, "usage"))
    return createSqlError(code === "PERMISSION_DENIED" ? "insufficientPrivilege" : "syntaxError", error.message);
  const originalMessage = getErrorMessage(error.cause).replace(/^Failed to [a-z ]+: /, "");
  const [, condition] = CONDITIONS.find(([pattern]) => pattern.test(originalMessage)) ?? [];
  return condition ? createSqlError(condition, error.message) : error;
}

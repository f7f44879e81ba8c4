import { getErrorMessage, hasErrorKind } from "../../util/errors.ts";
import { UnknownBranchError } from "../head.ts";

/** The codes that the server reports, under their names in appendix A of PostgreSQL's manual. */
export const SQL_STATES = {
  protocolViolation: "08P01",
  featureNotSupported: "0A000",
  cardinalityViolation: "21000",
  dataException: "22000",
  numericValueOutOfRange: "22003",
  invalidDatetimeFormat: "22007",
  divisionByZero: "22012",
  characterNotInRepertoire: "22021",
  invalidParameterValue: "22023",
  invalidTextRepresentation: "22P02",
  invalidBinaryRepresentation: "22P03",
  readOnlySqlTransaction: "25006",
  noActiveSqlTransaction: "25P01",
  inFailedSqlTransaction: "25P02",
  idleInTransactionSessionTimeout: "25P03",
  invalidSqlStatementName: "26000",
  invalidAuthorizationSpecification: "28000",
  invalidPassword: "28P01",
  invalidCursorName: "34000",
  invalidSavepointSpecification: "3B001",
  invalidCatalogName: "3D000",
  serializationFailure: "40001",
  syntaxErrorOrAccessRuleViolation: "42000",
  insufficientPrivilege: "42501",
  syntaxError: "42601",
  ambiguousColumn: "42702",
  undefinedColumn: "42703",
  undefinedObject: "42704",
  groupingError: "42803",
  undefinedFunction: "42883",
  undefinedTable: "42P01",
  undefinedParameter: "42P02",
  duplicateCursor: "42P03",
  duplicatePreparedStatement: "42P05",
  insufficientResources: "53000",
  outOfMemory: "53200",
  tooManyConnections: "53300",
  programLimitExceeded: "54000",
  queryCanceled: "57014",
  adminShutdown: "57P01",
  ioError: "58030",
  internalError: "XX000",
  dataCorrupted: "XX001",
} as const;

export type SqlCondition = keyof typeof SQL_STATES;

/** An error that is sent to the client. `code` is its SQLSTATE. */
export class SqlError extends Error {
  readonly code: string;

  constructor(code: string, message: string) {
    super(message);
    this.code = code;
  }
}

export const createSqlError = (condition: SqlCondition, message: string): SqlError =>
  new SqlError(SQL_STATES[condition], message);

export function throwSqlError(condition: SqlCondition, message: string): never {
  throw createSqlError(condition, message);
}

/** Converts an error of the server's own process. */
export function toSqlError(error: unknown): SqlError {
  if (error instanceof SqlError) return error;
  const message = getErrorMessage(error);
  if (error instanceof UnknownBranchError)
    return createSqlError("invalidCatalogName", `The database must be "fde" or a branch. ${message}`);
  if (hasErrorKind(error, "data")) return createSqlError("dataCorrupted", message);
  return createSqlError(hasErrorKind(error, "system", "usage") ? "ioError" : "internalError", message);
}

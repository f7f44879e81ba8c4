// The SQL-level state of one connection, and the execution of its statements.

import { quoteIdentifier } from "../../sql/quote.ts";
import { getOwnProperty } from "../../util/collections.ts";
import { Cursor } from "./cursor.ts";
import { throwSqlError } from "./errors.ts";
import { BINARY_FORMAT, encodeList, encodeMessage, encodeValue, type Field } from "./messages.ts";
import type { QueryCall, QueryRunner } from "./query-runner.ts";
import type { Binding, Description } from "./requests.ts";
import type { Query } from "./routing.ts";
import { getDisplayName } from "./settings.ts";
import type { Statement } from "./statements.ts";
import type { Transaction } from "./transaction.ts";
import { SCALAR_TYPES } from "./types.ts";

const MAX_PREPARED_STATEMENTS = 5000;
const MAX_PREPARED_CHARACTERS = 16 << 20;
const MAX_PORTALS = 64;
/** Each unfinished result holds a process, so one connection may not have them all. */
const MAX_UNFINISHED_RESULTS = 4;

export interface PreparedStatement {
  readonly statement: Statement;
  readonly declaredOids: readonly number[];
  /** Absent in the simple protocol, where a statement is described by running it. */
  readonly description?: Description;
  readonly characterCount: number;
}

export interface Portal extends PreparedStatement {
  readonly binding: Binding;
  /** Set once a statement that returns rows has started. */
  cursor?: Cursor;
}

export const EMPTY_BINDING: Binding = { parameterFormats: [], values: [], resultFormats: [] };

export const returnsRows = ({ kind }: Statement): boolean => kind === "query" || kind === "show" || kind === "fetch";

const createSettingField = (name: string): Field => ({
  ...SCALAR_TYPES.text,
  name: getDisplayName(name),
  modifier: -1,
});

const listOids = (fields: readonly Field[]): string => fields.map(({ oid }) => oid).join();

export class SqlSession {
  readonly transaction: Transaction;
  readonly #runner: QueryRunner;
  readonly #client: Pick<QueryCall, "user" | "database">;
  readonly #statements = new Map<string, PreparedStatement>();
  readonly #portals = new Map<string, Portal>();
  #preparedCharacterCount = 0;

  constructor(runner: QueryRunner, transaction: Transaction, client: Pick<QueryCall, "user" | "database">) {
    this.#runner = runner;
    this.transaction = transaction;
    this.#client = client;
  }

  /** Throws if the transaction has failed, unless `statement` ends the failure. */
  assertRunnable({ kind }: Statement): void {
    if (this.transaction.status === "E" && !/^(commit|rollback|rollbackTo|empty)$/.test(kind))
      throwSqlError(
        "inFailedSqlTransaction",
        "current transaction is aborted, commands ignored until end of transaction block",
      );
  }

  async prepare(name: string, prepared: PreparedStatement, signal: AbortSignal): Promise<void> {
    if (name && this.#statements.has(name))
      throwSqlError("duplicatePreparedStatement", `prepared statement "${name}" already exists`);
    this.closeStatement(name);
    this.assertRunnable(prepared.statement);
    const characterCount = this.#preparedCharacterCount + prepared.characterCount;
    if (this.#statements.size >= MAX_PREPARED_STATEMENTS || characterCount > MAX_PREPARED_CHARACTERS)
      throwSqlError(
        "programLimitExceeded",
        `a connection may have ${MAX_PREPARED_STATEMENTS} prepared statements, of 16 MiB in all. Deallocate some.`,
      );
    this.#statements.set(name, { ...prepared, description: await this.#describe(prepared, signal) });
    this.#preparedCharacterCount = characterCount;
  }

  getStatement(name: string): PreparedStatement {
    return (
      this.#statements.get(name) ??
      throwSqlError("invalidSqlStatementName", `prepared statement "${name}" does not exist`)
    );
  }

  closeStatement(name: string): void {
    this.#preparedCharacterCount -= this.#statements.get(name)?.characterCount ?? 0;
    this.#statements.delete(name);
  }

  addPortal(name: string, portal: Portal): Portal {
    this.assertRunnable(portal.statement);
    if (name && this.#portals.has(name)) throwSqlError("duplicateCursor", `cursor "${name}" already exists`);
    this.closePortal(name);
    if (this.#portals.size >= MAX_PORTALS)
      throwSqlError("programLimitExceeded", `a connection may have ${MAX_PORTALS} open cursors. Close some.`);
    this.#portals.set(name, portal);
    return portal;
  }

  getPortal(name: string): Portal {
    return this.#portals.get(name) ?? throwSqlError("invalidCursorName", `cursor "${name}" does not exist`);
  }

  closePortal(name: string): void {
    this.#portals.get(name)?.cursor?.close();
    this.#portals.delete(name);
  }

  endTransaction(isCommitted: boolean): void {
    for (const name of this.#portals.keys()) this.closePortal(name);
    this.transaction.end(isCommitted);
    this.#runner.releaseFiles(this.transaction);
  }

  /** Returns the cursor of a portal whose statement returns rows, and starts it if necessary. */
  async openCursor(portal: Portal, signal: AbortSignal): Promise<Cursor> {
    const { statement, binding, description } = portal;
    if (statement.kind === "fetch") {
      if (binding.resultFormats.includes(BINARY_FORMAT))
        throwSqlError("featureNotSupported", "FETCH returns only the text format");
      const target = this.getPortal(statement.name);
      if (target.statement.kind !== "query") throwSqlError("invalidCursorName", `"${statement.name}" is not a query`);
      return this.openCursor(target, signal);
    }
    if (portal.cursor) {
      await this.transaction.assertNotErased();
      return portal.cursor;
    }
    const cursor = await this.#startCursor(portal, signal);
    if (description && listOids(description.fields) !== listOids(cursor.fields)) {
      cursor.close();
      throwSqlError("featureNotSupported", "cached plan must not change result type");
    }
    portal.cursor = cursor;
    return cursor;
  }

  /** Executes a statement that returns no rows, and returns its command tag. */
  async executeCommand(portal: Portal, signal: AbortSignal): Promise<string> {
    const { statement } = portal;
    const { transaction } = this;
    switch (statement.kind) {
      case "begin":
        transaction.status = "T";
        transaction.set(
          "transaction_isolation",
          statement.isolation ?? transaction.settings.default_transaction_isolation,
          true,
        );
        return "BEGIN";
      case "commit":
      case "rollback": {
        const isCommitted = statement.kind === "commit" && transaction.status !== "E";
        this.endTransaction(isCommitted);
        if (statement.chains) transaction.status = "T";
        return isCommitted ? "COMMIT" : "ROLLBACK";
      }
      case "savepoint":
        transaction.addSavepoint(statement.name);
        return "SAVEPOINT";
      case "release":
        transaction.releaseSavepoint(statement.name);
        return "RELEASE";
      case "rollbackTo":
        transaction.rollBackToSavepoint(statement.name);
        return "ROLLBACK";
      case "set":
        transaction.set(statement.name, statement.value, statement.isLocal);
        return "SET";
      case "reset":
        if (statement.name === undefined) transaction.resetSettings();
        else transaction.set(statement.name, undefined, false);
        return "RESET";
      case "deallocate":
        if (statement.name !== undefined) this.getStatement(statement.name);
        for (const name of listNames(statement.name, this.#statements)) this.closeStatement(name);
        return statement.name === undefined ? "DEALLOCATE ALL" : "DEALLOCATE";
      case "close":
        if (statement.name !== undefined) this.getPortal(statement.name);
        for (const name of listNames(statement.name, this.#portals)) this.closePortal(name);
        return "CLOSE CURSOR";
      case "declare": {
        transaction.assertInBlock("DECLARE CURSOR");
        const cursorPortal: Portal = {
          statement: { kind: "query", query: statement.query },
          declaredOids: portal.declaredOids,
          characterCount: 0,
          binding: { ...portal.binding, resultFormats: [] },
        };
        await this.openCursor(this.addPortal(statement.name, cursorPortal), signal);
        return "DECLARE CURSOR";
      }
      case "unlisten":
        return "UNLISTEN";
      default:
        transaction.resetSettings();
        for (const name of this.#statements.keys()) this.closeStatement(name);
        return "DISCARD ALL";
    }
  }

  #createCall(query: Query, parameterOids: readonly number[], signal: AbortSignal): QueryCall {
    return { ...this.#client, query, parameterOids, transaction: this.transaction, signal };
  }

  /** Returns the query that gives the rows of `statement`. The catalog shows the settings that the server lacks. */
  #getQuery(statement: Statement): Query | undefined {
    if ("query" in statement) return statement.query;
    if (statement.kind !== "show" || Object.hasOwn(this.transaction.settings, statement.name)) return undefined;
    const sql = `SHOW ${statement.name === "all" ? "ALL" : quoteIdentifier(statement.name)}`;
    return { sql, words: new Set(), catalogRelations: ["pg_catalog"] };
  }

  async #describe({ statement, declaredOids }: PreparedStatement, signal: AbortSignal): Promise<Description> {
    const query = this.#getQuery(statement);
    if (query) return this.#runner.describe(this.#createCall(query, declaredOids, signal));
    const fetchedFields = statement.kind === "fetch" ? this.getPortal(statement.name).cursor?.fields : undefined;
    const fields = statement.kind === "show" ? [createSettingField(statement.name)] : (fetchedFields ?? []);
    return { parameterOids: declaredOids, fields };
  }

  async #startCursor({ statement, declaredOids, binding }: Portal, signal: AbortSignal): Promise<Cursor> {
    const query = this.#getQuery(statement);
    if (!query) {
      const name = "name" in statement ? (statement.name ?? "") : "";
      const value = Buffer.from(getOwnProperty(this.transaction.settings, name) ?? "");
      const bytes = encodeMessage("D", encodeList([encodeValue(value)]));
      return new Cursor([createSettingField(name)], { bytes, rowCount: 1, isLast: true });
    }
    if ([...this.#portals.values()].filter(({ cursor }) => cursor?.holdsProcess).length >= MAX_UNFINISHED_RESULTS)
      throwSqlError(
        "programLimitExceeded",
        `a connection may have ${MAX_UNFINISHED_RESULTS} unfinished large results. Read or close one first.`,
      );
    return this.#runner.open(this.#createCall(query, declaredOids, signal), binding);
  }
}

/** Lists `name`, or every key of `items` if it is undefined. */
const listNames = (name: string | undefined, items: ReadonlyMap<string, unknown>): string[] =>
  name === undefined ? [...items.keys()] : [name];

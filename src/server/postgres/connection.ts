// Answers the messages of one authenticated client, in the simple and extended query protocols.

import type { ServerContext } from "../context.ts";
import { MAX_MESSAGE_BYTES, toTimerDelay } from "../limits.ts";
import { createSqlError, throwSqlError, toSqlError } from "./errors.ts";
import type { StartupParameters } from "./handshake.ts";
import type { MessageSocket } from "./message-socket.ts";
import {
  BINARY_FORMAT,
  encodeError,
  encodeInt32,
  encodeList,
  encodeMessage,
  encodeRowDescription,
  FieldReader,
  TEXT_FORMAT,
} from "./messages.ts";
import type { QueryRunner } from "./query-runner.ts";
import { createSettings, listReportedChanges, type Settings } from "./settings.ts";
import { EMPTY_BINDING, type Portal, returnsRows, SqlSession } from "./sql-session.ts";
import { parseStatement, splitStatements } from "./statements.ts";
import { Transaction } from "./transaction.ts";

type MessageHandler = (reader: FieldReader, signal: AbortSignal) => void | Promise<void>;

function assertFormatsValid(formats: readonly number[], itemCount: number, itemName: string): void {
  if (formats.length > 1 && formats.length !== itemCount)
    throwSqlError("protocolViolation", `bind message has ${formats.length} formats for ${itemCount} ${itemName}`);
  const invalidFormat = formats.find((format) => format !== TEXT_FORMAT && format !== BINARY_FORMAT);
  if (invalidFormat !== undefined) throwSqlError("invalidParameterValue", `unsupported format code ${invalidFormat}`);
}

export class Connection {
  readonly #socket: MessageSocket;
  readonly #session: SqlSession;
  readonly #idleSeconds: number;
  /** The handlers by message type, except Sync and Terminate. */
  readonly #handlers: Readonly<Record<string, MessageHandler>> = {
    Q: (reader, signal) => this.#handleQuery(reader, signal),
    P: (reader, signal) => this.#handleParse(reader, signal),
    B: (reader) => this.#handleBind(reader),
    D: (reader) => this.#handleDescribe(reader),
    E: (reader, signal) =>
      this.#executePortal(this.#session.getPortal(reader.readString()), reader.readInt32(), signal),
    C: (reader) => this.#handleClose(reader),
    H: () => this.#waitForClient(this.#socket.flush()),
  };
  #reportedSettings: Settings = {};
  /** Aborts the handling of the current message. */
  #messageController: AbortController | undefined;
  #isSkippingToSync = false;

  constructor(socket: MessageSocket, context: ServerContext, runner: QueryRunner, parameters: StartupParameters) {
    const user = parameters.user ?? "";
    const database = parameters.database || user;
    const settings = createSettings(context.session.services.timezone, parameters);
    this.#socket = socket;
    this.#session = new SqlSession(runner, new Transaction(context.heads, database, settings), { user, database });
    this.#idleSeconds = context.limits.idleSeconds;
    socket.closed.addEventListener("abort", () => this.#messageController?.abort(socket.closed.reason));
  }

  /** Resolves when the client disconnects. Rejects with an error that must end the connection. */
  async serve(cancelKey: Buffer): Promise<void> {
    const { transaction } = this.#session;
    // Rejects a database that is not a branch.
    await transaction.withSnapshot(false, async () => {});
    this.#socket.send(encodeMessage("K", cancelKey));
    try {
      await this.#sendReadyForQuery();
      while (true) {
        const pendingRead = this.#socket.read(true, MAX_MESSAGE_BYTES);
        const message = await (transaction.isOpen ? this.#waitForClient(pendingRead) : pendingRead);
        const type = message?.toString("latin1", 0, 1) ?? "X";
        if (!message || type === "X") return;
        await this.#handleMessage(type, new FieldReader(message.subarray(5)));
      }
    } finally {
      this.#session.endTransaction(false);
    }
  }

  cancel(): void {
    this.#messageController?.abort(createSqlError("queryCanceled", "canceling statement due to user request"));
  }

  /** Awaits `progress`, which depends on the client, and closes the connection if that takes too long. */
  #waitForClient<T>(progress: Promise<T>): Promise<T> {
    const closeConnection = (): void =>
      this.#socket.close(
        createSqlError(
          "idleInTransactionSessionTimeout",
          `terminating connection due to idle-in-transaction timeout: --idle-seconds is ${this.#idleSeconds}`,
        ),
      );
    const timer = setTimeout(closeConnection, toTimerDelay(this.#idleSeconds));
    return progress.finally(() => clearTimeout(timer));
  }

  async #handleMessage(type: string, reader: FieldReader): Promise<void> {
    if (type === "S") return this.#sendReadyForQuery();
    const handler = this.#handlers[type] ?? throwSqlError("protocolViolation", `unsupported message type "${type}"`);
    if (this.#isSkippingToSync) return;
    this.#messageController = new AbortController();
    try {
      await handler(reader, this.#messageController.signal);
      await this.#flushIfFull();
    } catch (error) {
      this.#socket.send(encodeError(toSqlError(error), "ERROR"));
      if (this.#session.transaction.status === "I") this.#session.endTransaction(false);
      else this.#session.transaction.status = "E";
      this.#isSkippingToSync = true;
      if (type !== "Q") await this.#waitForClient(this.#socket.flush());
    }
    this.#messageController = undefined;
    if (type === "Q") await this.#sendReadyForQuery();
  }

  async #flushIfFull(): Promise<void> {
    if (this.#socket.isBufferFull) await this.#waitForClient(this.#socket.flush());
  }

  #sendReadyForQuery(): Promise<void> {
    const { transaction } = this.#session;
    this.#isSkippingToSync = false;
    if (transaction.status === "I") this.#session.endTransaction(true);
    for (const change of listReportedChanges(this.#reportedSettings, transaction.settings))
      this.#socket.send(encodeMessage("S", ...change));
    this.#reportedSettings = transaction.settings;
    this.#socket.send(encodeMessage("Z", Buffer.from(transaction.status)));
    return this.#waitForClient(this.#socket.flush());
  }

  async #handleQuery(reader: FieldReader, signal: AbortSignal): Promise<void> {
    const sql = reader.readString();
    const statements = splitStatements(sql);
    for (const tokens of statements.length > 0 ? statements : [[]]) {
      signal.throwIfAborted();
      const statement = parseStatement(sql, tokens);
      const portal = this.#session.addPortal("", {
        statement,
        declaredOids: [],
        characterCount: 0,
        binding: EMPTY_BINDING,
      });
      if (returnsRows(statement))
        this.#socket.send(encodeRowDescription((await this.#session.openCursor(portal, signal)).fields, []));
      await this.#executePortal(portal, 0, signal);
      await this.#flushIfFull();
    }
  }

  async #handleParse(reader: FieldReader, signal: AbortSignal): Promise<void> {
    const [name, sql, declaredOids] = [reader.readString(), reader.readString(), reader.readList(reader.readInt32)];
    const [tokens = [], otherTokens] = splitStatements(sql);
    if (otherTokens) throwSqlError("syntaxError", "cannot insert multiple commands into a prepared statement");
    const characterCount = name.length + sql.length + declaredOids.length;
    await this.#session.prepare(name, { statement: parseStatement(sql, tokens), declaredOids, characterCount }, signal);
    this.#socket.send(encodeMessage("1"));
  }

  #handleBind(reader: FieldReader): void {
    const [portalName, prepared] = [reader.readString(), this.#session.getStatement(reader.readString())];
    const binding = {
      parameterFormats: reader.readList(reader.readInt16),
      values: reader.readList(reader.readValue),
      resultFormats: reader.readList(reader.readInt16),
    };
    const { parameterOids = [], fields = [] } = prepared.description ?? {};
    if (binding.values.length !== parameterOids.length)
      throwSqlError(
        "protocolViolation",
        `bind message supplies ${binding.values.length} parameters, but the statement requires ${parameterOids.length}`,
      );
    assertFormatsValid(binding.parameterFormats, parameterOids.length, "parameters");
    assertFormatsValid(binding.resultFormats, fields.length, "columns");
    // The client encoded the values for the described types, even if a later commit would infer others.
    this.#session.addPortal(portalName, { ...prepared, declaredOids: parameterOids, binding });
    this.#socket.send(encodeMessage("2"));
  }

  #handleDescribe(reader: FieldReader): void {
    const [isStatement, name] = [reader.readBytes(1).toString() === "S", reader.readString()];
    const portal = isStatement ? undefined : this.#session.getPortal(name);
    const { statement, description } = portal ?? this.#session.getStatement(name);
    if (isStatement)
      this.#socket.send(encodeMessage("t", encodeList(description?.parameterOids.map(encodeInt32) ?? [])));
    const fields = description?.fields ?? portal?.cursor?.fields ?? [];
    this.#socket.send(
      returnsRows(statement) ? encodeRowDescription(fields, portal?.binding.resultFormats ?? []) : encodeMessage("n"),
    );
  }

  #handleClose(reader: FieldReader): void {
    const [isStatement, name] = [reader.readBytes(1).toString() === "S", reader.readString()];
    if (isStatement) this.#session.closeStatement(name);
    else this.#session.closePortal(name);
    this.#socket.send(encodeMessage("3"));
  }

  /** Executes `portal`, and suspends it after `rowLimit` rows if that is positive. */
  async #executePortal(portal: Portal, rowLimit: number, signal: AbortSignal): Promise<void> {
    const { statement } = portal;
    this.#session.assertRunnable(statement);
    if (statement.kind === "empty") return this.#socket.send(encodeMessage("I"));
    if (!returnsRows(statement))
      return this.#socket.send(encodeMessage("C", await this.#session.executeCommand(portal, signal)));
    const cursor = await this.#session.openCursor(portal, signal);
    const maxRows =
      statement.kind === "fetch" ? statement.rowCount : rowLimit > 0 ? rowLimit : Number.POSITIVE_INFINITY;
    let [rowCount, isLast] = [0, false];
    while (!isLast && rowCount < maxRows) {
      const batch = await cursor.read(maxRows - rowCount, signal);
      [rowCount, isLast] = [rowCount + batch.rowCount, batch.isLast];
      this.#socket.send(batch.bytes);
      await this.#flushIfFull();
    }
    if (statement.kind === "fetch") return this.#socket.send(encodeMessage("C", `FETCH ${rowCount}`));
    const tag = statement.kind === "show" ? "SHOW" : `SELECT ${rowCount}`;
    this.#socket.send(isLast ? encodeMessage("C", tag) : encodeMessage("s"));
  }
}

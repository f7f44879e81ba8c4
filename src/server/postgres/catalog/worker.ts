// Answers catalog queries with PostgreSQL itself, compiled to WebAssembly, inside a sandbox process. It keeps its files
// in memory, and holds the lake's schemas and none of its rows.
import { PGlite } from "@electric-sql/pglite";
import { quoteLiteral } from "../../../sql/quote.ts";
import { assertDefined } from "../../../util/errors.ts";
import { createSqlError, SqlError } from "../errors.ts";
import {
  encodeInt16,
  encodeInt32,
  encodeList,
  encodeMessage,
  encodeValue,
  type Field,
  FieldReader,
  findMessageEnd,
} from "../messages.ts";
import type { Binding, CatalogQueryRequest, CatalogRequest, CatalogResult } from "../requests.ts";
import { buildIdentityStatements, buildTableStatements, SETUP_SQL } from "./contents.ts";

const MAX_RESULT_BYTES = 64 << 20;
/** PGlite writes a response into a fixed buffer with no bounds check, so rows are fetched a few at a time. */
const ROWS_PER_FETCH = 200;
const MAX_RESPONSE_BYTES = 4 << 20;
const UNDEFINED_FILE_STATE = "58P01";

const createReader = (message: Buffer | undefined): FieldReader =>
  new FieldReader(assertDefined(message, "response message").subarray(5));

function decodeError(message: Buffer): SqlError {
  const reader = createReader(message);
  const fields = new Map<string, string>();
  for (let field = reader.readString(); field; field = reader.readString()) fields.set(field.charAt(0), field.slice(1));
  if (fields.get("C") !== UNDEFINED_FILE_STATE) return new SqlError(fields.get("C") ?? "", fields.get("M") ?? "");
  return createSqlError(
    "featureNotSupported",
    "a statement cannot use both the system catalog and the rows of the lake's tables. Use two statements.",
  );
}

function decodeField(reader: FieldReader): Field {
  const name = reader.readString();
  // Skips the source table and column, and the format at the end.
  reader.readBytes(6);
  const field = { name, oid: reader.readInt32(), size: reader.readInt16(), modifier: reader.readInt32() };
  reader.readInt16();
  return field;
}

const FETCH_MESSAGE = encodeMessage("E", "", encodeInt32(ROWS_PER_FETCH));

const encodeExecution = ({ parameterFormats, values, resultFormats }: Binding): Buffer[] => [
  encodeMessage(
    "B",
    "",
    "",
    encodeList(parameterFormats.map(encodeInt16)),
    encodeList(values.map(encodeValue)),
    encodeList(resultFormats.map(encodeInt16)),
  ),
  FETCH_MESSAGE,
];

class CatalogWorker {
  readonly #database: PGlite;
  /** The SQL that last filled each part of the catalog. */
  readonly #appliedSql: string[] = [];

  constructor(database: PGlite) {
    this.#database = database;
  }

  /** Runs the query without privileges, in a read-only transaction that is then rolled back. */
  async runQuery({ sql, parameterOids, timezone, binding, contents }: CatalogQueryRequest): Promise<CatalogResult> {
    for (const [index, statements] of [buildTableStatements(contents), buildIdentityStatements(contents)].entries()) {
      const fillSql = statements.join(";");
      if (fillSql !== this.#appliedSql[index]) for (const statement of statements) await this.#runInternal(statement);
      this.#appliedSql[index] = fillSql;
    }
    await this.#runInternal(
      `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL TimeZone = ${quoteLiteral(timezone)};
      SET LOCAL search_path = "$user", public; SET LOCAL SESSION AUTHORIZATION ${quoteLiteral(contents.user)}`,
    );
    const responses = await this.#exchange([
      encodeMessage("P", "", sql, encodeList(parameterOids.map(encodeInt32))),
      encodeMessage("D", Buffer.from("S"), ""),
      ...(binding ? encodeExecution(binding) : []),
    ]).finally(async () => {
      await this.#exchange([encodeMessage("S")]);
      await this.#runInternal("ROLLBACK");
    });
    const findMessages = (type: string): Buffer[] => responses.filter((message) => message[0] === type.charCodeAt(0));
    const [parameterReader, fieldReader] = [createReader(findMessages("t")[0]), createReader(findMessages("T")[0])];
    const rows = findMessages("D");
    return {
      parameterOids: parameterReader.readList(parameterReader.readInt32),
      fields: fieldReader.readList(() => decodeField(fieldReader)),
      batch: { bytes: Buffer.concat(rows), rowCount: rows.length, isLast: true },
    };
  }

  /** The error of a failure has no SQLSTATE, so the server replaces the process. */
  async #runInternal(sql: string): Promise<void> {
    await this.#database.exec(sql).catch(({ message }) => Promise.reject(new Error(message)));
  }

  /** Sends each of `messages` in turn, resumes a suspended portal, and returns the responses. Throws at the first error. */
  async #exchange(messages: readonly Buffer[]): Promise<Buffer[]> {
    const [pendingMessages, responses] = [[...messages], [] as Buffer[]];
    let byteCount = 0;
    for (const message of pendingMessages) {
      const bytes = Buffer.from(await this.#database.execProtocolRaw(message));
      byteCount += bytes.length;
      // The error has no SQLSTATE, so the server replaces the process, whose memory may have been overwritten.
      if (bytes.length > MAX_RESPONSE_BYTES) throw new Error(`${ROWS_PER_FETCH} rows of a catalog query exceed 4 MiB`);
      if (byteCount > MAX_RESULT_BYTES)
        throw createSqlError("programLimitExceeded", "the result of a catalog query may have at most 64 MiB");
      for (let offset = 0; offset < bytes.length; offset = findMessageEnd(bytes, offset)) {
        const response = bytes.subarray(offset, findMessageEnd(bytes, offset));
        const type = response.toString("latin1", 0, 1);
        if (type === "E") throw decodeError(response);
        if (type === "s") pendingMessages.push(FETCH_MESSAGE);
        responses.push(response);
      }
    }
    return responses;
  }
}

export async function createCatalogHandler(): Promise<(request: CatalogRequest) => Promise<unknown>> {
  const database = await PGlite.create();
  await database.exec(SETUP_SQL);
  const worker = new CatalogWorker(database);
  return async (request) => (request.type === "query" ? worker.runQuery(request) : undefined);
}

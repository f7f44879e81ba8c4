import type { Engine } from "../engine/engine.ts";
import { type Rows, readResultRows } from "../engine/results.ts";
import { FdeError } from "../util/errors.ts";

/** Streams the rows of `sql` in bounded memory. A failed stream ends without an error, so the row count is checked. */
export function streamRows(
  engine: Engine,
  sql: string,
  expectedRowCount: number,
  consume: (rows: Rows) => Promise<void>,
) {
  return engine.withConnection(async (connection) => {
    const { columns, chunks } = await readResultRows(await connection.stream(sql));
    async function* countChunkRows() {
      let rowCount = 0;
      for await (const chunk of chunks) {
        rowCount += chunk.length;
        yield chunk;
      }
      if (rowCount !== expectedRowCount)
        throw new FdeError("system", `only ${rowCount} of ${expectedRowCount} rows could be read. Run "fde verify".`);
    }
    await consume({ columns, chunks: countChunkRows() });
  }, "discard");
}

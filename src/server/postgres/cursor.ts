import type { Lease } from "./lease.ts";
import { type Field, findMessageEnd } from "./messages.ts";
import type { RowBatch } from "./requests.ts";

/**
 * The rows of a started query. It holds the batch being sent and the next one, so a client that reads slowly slows the
 * query down instead of filling memory. The process is released as soon as the last batch has arrived.
 */
export class Cursor {
  readonly fields: readonly Field[];
  #batch: RowBatch;
  #lease: Lease | undefined;
  #nextBatch: Promise<RowBatch> | undefined;

  /** `lease` is required unless `firstBatch` is the last. */
  constructor(fields: readonly Field[], firstBatch: RowBatch, lease?: Lease) {
    this.fields = fields;
    this.#batch = firstBatch;
    this.#lease = lease;
    this.#prefetch(firstBatch);
  }

  get holdsProcess(): boolean {
    return this.#lease !== undefined;
  }

  /** Resolves to at most `maxRows` rows. `isLast` is set once no rows remain. */
  async read(maxRows: number, signal: AbortSignal): Promise<RowBatch> {
    signal.throwIfAborted();
    const nextBatch = this.#nextBatch;
    if (this.#batch.rowCount === 0 && nextBatch) {
      this.#batch = await (this.#lease?.runCancelable(signal, () => nextBatch) ?? nextBatch);
      this.#prefetch(this.#batch);
    }
    const { bytes, rowCount: availableRows, isLast } = this.#batch;
    const rowCount = Math.min(maxRows, availableRows);
    let endOffset = rowCount === availableRows ? bytes.length : 0;
    for (let row = 0; row < rowCount && endOffset < bytes.length; row++) endOffset = findMessageEnd(bytes, endOffset);
    this.#batch = { bytes: bytes.subarray(endOffset), rowCount: availableRows - rowCount, isLast };
    return { bytes: bytes.subarray(0, endOffset), rowCount, isLast: isLast && rowCount === availableRows };
  }

  /** Stops the query. Its process is reused if the fetch in progress ends soon, and killed otherwise. */
  close(): void {
    const lease = this.#lease;
    if (!lease) return;
    this.#lease = undefined;
    const timer = setTimeout(() => lease.kill(), 200);
    // A failure means that the process has already closed the result, or has been killed.
    this.#nextBatch
      ?.then(({ isLast }) => isLast || lease.request({ type: "close" }))
      .catch(() => {})
      .finally(() => {
        clearTimeout(timer);
        lease.release();
      });
  }

  #prefetch({ isLast }: RowBatch): void {
    const releaseLease = (): void => {
      this.#lease?.release();
      this.#lease = undefined;
    };
    this.#nextBatch = isLast ? undefined : this.#lease?.request<RowBatch>({ type: "fetch" });
    if (isLast) releaseLease();
    // `read` reports a failure.
    this.#nextBatch?.then((batch) => batch.isLast && releaseLease(), releaseLease);
  }
}

import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";

export interface FileWriteOptions {
  readonly mode?: number | undefined;
  readonly highWaterMark?: number | undefined;
  readonly signal?: AbortSignal | undefined;
}

/**
 * Writes `chunks` to `path`, and settles only after the file is closed, so the caller can then remove it.
 * `pipeline` alone rejects as soon as `chunks` throws, and an open that is still pending creates the file afterwards.
 */
export async function writeChunksToFile(
  path: string,
  chunks: AsyncIterable<string | Uint8Array>,
  { signal, ...streamOptions }: FileWriteOptions = {},
): Promise<void> {
  const stream = createWriteStream(path, streamOptions);
  const closed = new Promise<void>((resolve) => stream.once("close", resolve));
  try {
    await pipeline(chunks, stream, { signal });
  } finally {
    stream.destroy();
    await closed;
  }
}

import { rmSync } from "node:fs";
import { writeChunksToFile } from "../util/file-write.ts";
import { finishHash, startHash } from "../util/hash.ts";
import type { PullContext, PullResult } from "./source.ts";

/** Writes `chunks` to a temporary file, with backpressure. The returned `stamp` is their hash. */
export async function spoolToFile(context: PullContext, chunks: AsyncIterable<string | Buffer>): Promise<PullResult> {
  const [local, hasher] = [context.tempFiles.allocatePath(), startHash()];
  async function* hashChunks() {
    for await (const chunk of chunks) {
      hasher.update(chunk);
      yield chunk;
    }
  }
  try {
    await writeChunksToFile(local, hashChunks(), { highWaterMark: 1 << 20, signal: context.signal });
  } catch (error) {
    rmSync(local, { force: true });
    throw error;
  }
  return { local, stamp: finishHash(hasher) };
}

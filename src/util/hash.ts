import { createHash, type Hash, hash, randomUUID } from "node:crypto";
import { createReadStream, readFileSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";

/** Every hash in a lake is the first 128 bits of a SHA-256, in hex. */
const HEX_DIGITS = 32;

export const computeHash = (data: string | Uint8Array): string => hash("sha256", data).slice(0, HEX_DIGITS);

export const hashJson = (value: unknown): string => computeHash(JSON.stringify(value));

export const startHash = (): Hash => createHash("sha256");

export const finishHash = (hasher: Hash): string => hasher.digest("hex").slice(0, HEX_DIGITS);

/** Files in this size range are hashed on another thread. For smaller files, that costs more than it saves. */
const OFF_THREAD_BYTES = { min: 256 << 10, max: 32 << 20 };

export async function computeFileHash(path: string): Promise<string> {
  const { size } = statSync(path);
  if (size < OFF_THREAD_BYTES.min) return computeHash(readFileSync(path));
  if (size < OFF_THREAD_BYTES.max)
    return Buffer.from(await crypto.subtle.digest("SHA-256", await readFile(path)))
      .toString("hex")
      .slice(0, HEX_DIGITS);
  const hasher = startHash();
  for await (const chunk of createReadStream(path, { highWaterMark: 1 << 20 })) hasher.update(chunk);
  return finishHash(hasher);
}

/** Returns a random name that is unique across processes. */
export const createNonce = (): string => computeHash(randomUUID()).slice(0, 16);

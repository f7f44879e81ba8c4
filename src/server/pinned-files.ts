// Keeps the files that a transaction reads on disk, even if gc or the cache's eviction deletes them meanwhile.
import { copyFileSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { getKeyBasename, KEY_PREFIXES } from "../lake/keys.ts";
import type { SessionServices } from "../pipeline/services.ts";
import { tryHardLink } from "../storage/local/fs-utils.ts";
import { isUrl } from "../storage/registry.ts";
import { getOrCreate } from "../util/collections.ts";

/** How long an unused link remains for the next statement. It is short, because the file may have been erased. */
const RETENTION_MS = 2000;

interface Pin {
  path: string | undefined;
  holderCount: number;
  releasedAt: number;
}

/** Hard links to verified objects, in the session's temporary directory. */
export class PinnedFiles {
  /** The directories that contain every path that `pin` returns, each with a trailing slash. */
  readonly directories: readonly string[];
  readonly #services: SessionServices;
  readonly #linkDirectory: string;
  readonly #pins = new Map<string, Pin>();
  readonly #pinsByHolder = new Map<object, Set<Pin>>();
  readonly #timer = setInterval(() => this.#removeUnusedLinks(), RETENTION_MS / 2);

  constructor(services: SessionServices) {
    const { store, tempFiles } = services;
    this.#services = services;
    this.#linkDirectory = join(tempFiles.directory, "pinned/");
    this.directories = [this.#linkDirectory, ...(isUrl(store.url) ? [] : [join(store.url, KEY_PREFIXES.objects)])];
  }

  /** Returns a local path for each of `keys`, which is valid until `release(holder)`. */
  async pin(holder: object, keys: readonly string[]): Promise<Map<string, string>> {
    const ownedPins = getOrCreate(this.#pinsByHolder, holder, () => new Set());
    const pins = new Map<string, Pin>();
    for (const key of keys) {
      const pin = getOrCreate(this.#pins, key, () => ({ path: undefined, holderCount: 0, releasedAt: 0 }));
      if (!ownedPins.has(pin)) pin.holderCount++;
      ownedPins.add(pin);
      pins.set(key, pin);
    }
    const missingKeys = keys.filter((key) => !pins.get(key)?.path);
    if (missingKeys.length > 0)
      await this.#services.checksums.withVerifiedFiles(missingKeys, async (paths) => {
        mkdirSync(this.#linkDirectory, { recursive: true, mode: 0o700 });
        for (const [key, path] of paths) {
          const pin = pins.get(key) as Pin;
          pin.path ??= this.#linkFile(key, path);
        }
      });
    return new Map([...pins].map(([key, { path }]) => [key, path as string]));
  }

  release(holder: object): void {
    for (const pin of this.#pinsByHolder.get(holder) ?? []) {
      pin.holderCount--;
      pin.releasedAt = Date.now();
    }
    this.#pinsByHolder.delete(holder);
  }

  close(): void {
    clearInterval(this.#timer);
  }

  /** The link keeps the file's name, from which a view derives `ds`. */
  #getLinkPath(key: string): string {
    return join(this.#linkDirectory, getKeyBasename(key));
  }

  #linkFile(key: string, path: string): string {
    const linkPath = this.#getLinkPath(key);
    if (tryHardLink(path, linkPath)) return linkPath;
    // A local lake on another file system is read in place, because a copy would cost as much as the query.
    if (!isUrl(this.#services.store.url)) return path;
    copyFileSync(path, linkPath);
    return linkPath;
  }

  #removeUnusedLinks(): void {
    for (const [key, { holderCount, releasedAt }] of this.#pins) {
      if (holderCount > 0 || Date.now() - releasedAt < RETENTION_MS) continue;
      this.#pins.delete(key);
      rmSync(this.#getLinkPath(key), { force: true });
    }
  }
}

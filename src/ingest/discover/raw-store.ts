import { rmSync, statSync } from "node:fs";
import { createRawKey, KEY_PREFIXES, parseKeyHash } from "../../lake/keys.ts";
import { type DeliveryEntry, listErasures } from "../../lake/ledger.ts";
import type { Snapshot } from "../../lake/snapshot.ts";
import type { LocalFile } from "../../readers/file-spec.ts";
import { createLazy } from "../../util/concurrency.ts";
import { FdeError } from "../../util/errors.ts";
import type { RedactionServices, Services } from "../context.ts";
import { redactCursor } from "../erasure/cursor.ts";
import type { RedactionResolver } from "../erasure/filter.ts";
import type { RedactionSpec } from "../erasure/redact.ts";
import { createRedactedCopy } from "../load/local-files.ts";

export type RawFileServices = RedactionServices & Services<"store" | "checksums">;

/** For a smaller file, uploading it again costs less than listing the raw copies. */
const MIN_REUSE_BYTES = 1 << 20;

/** The lake's copies of deliveries, one for each hash and redaction key. */
export class RawFileStore {
  readonly #services: RawFileServices;
  readonly #snapshot: Snapshot;
  readonly #createResolver: (movedFiles: readonly DeliveryEntry[]) => RedactionResolver;
  #getRedaction: RedactionResolver;
  readonly #getCopyId: (hash: string, path: string) => string;
  readonly #keysByCopyId: Map<string, string>;
  readonly #tombstonesByCopyId: Map<string, DeliveryEntry["tombstones"]>;
  readonly #pendingFiles: { path: string; key: string }[] = [];
  readonly #listStoredKeys = createLazy(
    async () => new Map((await this.#services.store.list(KEY_PREFIXES.raw)).map(({ key }) => [parseKeyHash(key), key])),
  );

  constructor(
    services: RawFileServices,
    snapshot: Snapshot,
    deliveries: readonly DeliveryEntry[],
    getRedactionKey: (path: string) => string,
    createResolver: (movedFiles: readonly DeliveryEntry[]) => RedactionResolver,
  ) {
    this.#services = services;
    this.#snapshot = snapshot;
    this.#createResolver = createResolver;
    this.#getRedaction = createResolver([]);
    this.#getCopyId = (hash, path) => hash + getRedactionKey(path);
    this.#keysByCopyId = new Map(
      deliveries.flatMap(({ hash, path, raw }) => (raw ? [[this.#getCopyId(hash, path), raw]] : [])),
    );
    this.#tombstonesByCopyId = new Map(
      deliveries.flatMap(({ hash, path, tombstones }) =>
        tombstones ? [[this.#getCopyId(hash, path), tombstones]] : [],
      ),
    );
  }

  /** Extends erasures to the inputs that `movedFiles`, which are not yet in the ledger, have moved to. */
  setMovedFiles(movedFiles: readonly DeliveryEntry[]): void {
    if (movedFiles.length > 0) this.#getRedaction = this.#createResolver(movedFiles);
  }

  /** Returns `cursor` without the erased values. */
  async redactCursor(cursor: object): Promise<object> {
    return redactCursor(cursor, listErasures(await this.#snapshot.readLedger()));
  }

  getKey(hash: string, path: string): string | undefined {
    return this.#keysByCopyId.get(this.#getCopyId(hash, path));
  }

  getTombstones(hash: string, path: string): DeliveryEntry["tombstones"] {
    return this.#tombstonesByCopyId.get(this.#getCopyId(hash, path));
  }

  /**
   * Takes ownership of `file`, which is in the store's temporary directory. The returned key holds it, without any
   * erased record, once every `flush` has resolved. Throws a `data` error if those records cannot be removed.
   */
  async addFile(file: LocalFile, cursor?: object): Promise<string> {
    const redaction = this.#getRedaction({ path: file.name, hash: file.hash, cursor });
    const copy = redaction ? await this.#redactFile(file, redaction) : file;
    const { local, hash } = copy;
    const copyId = this.#getCopyId(file.hash, file.name);
    const uncommittedKey = this.#keysByCopyId.has(copyId) ? undefined : await this.#findUncommittedCopy(copy);
    const currentKey = this.#keysByCopyId.get(copyId);
    // An unredacted copy, which was made for a table without the erased column, cannot replace a redacted one.
    const isReusable = currentKey && (hash === file.hash || parseKeyHash(currentKey) !== file.hash);
    const key = isReusable ? currentKey : (uncommittedKey ?? createRawKey(hash));
    if (key === currentKey || key === uncommittedKey) rmSync(local);
    else this.#pendingFiles.push({ path: local, key });
    this.#keysByCopyId.set(copyId, key);
    return key;
  }

  /** Records the tombstones of a file that gets no raw copy, since it may be rewritten before it is read again. */
  async addTombstones(file: LocalFile): Promise<void> {
    const redaction = this.#getRedaction({ path: file.name, hash: file.hash });
    if (!redaction?.periodAssignments.length) return;
    const copy = await createRedactedCopy(this.#services, file, { ...redaction, unreadParts: undefined });
    // The table that reads the file reports the problem.
    if ("problem" in copy || copy.records === 0) return;
    rmSync(copy.local);
    if (copy.tombstones) this.#tombstonesByCopyId.set(this.#getCopyId(file.hash, file.name), copy.tombstones);
  }

  /** Moves the files added so far to their keys. */
  async flush(): Promise<void> {
    if (this.#pendingFiles.length > 0) await this.#services.checksums.putHashedFiles(this.#pendingFiles.splice(0));
  }

  async #redactFile(file: LocalFile, redaction: RedactionSpec): Promise<LocalFile> {
    const copy = await createRedactedCopy(this.#services, file, redaction);
    if ("problem" in copy || copy.records > 0) rmSync(file.local);
    if ("problem" in copy)
      throw new FdeError("data", `it may contain erased records, so no raw copy is stored: ${copy.problem}`);
    if (copy.tombstones) this.#tombstonesByCopyId.set(this.#getCopyId(file.hash, file.name), copy.tombstones);
    return copy;
  }

  /** Finds the copy that an interrupted run left, so that a retry neither uploads it again nor fills the disk. */
  async #findUncommittedCopy({ local, hash }: LocalFile): Promise<string | undefined> {
    const key = statSync(local).size >= MIN_REUSE_BYTES ? (await this.#listStoredKeys()).get(hash) : undefined;
    if (!key || !(await this.#snapshot.filterUsableKeys([key])).has(key)) return undefined;
    return (await this.#services.checksums.findCorruptFiles([key])).has(key) ? undefined : key;
  }
}

// Reads deliveries that have no raw copy in the lake from their source files.

import {
  type DownloadedFile,
  fetchFile,
  findLandingFile,
  isUnchanged,
  type LandingFile,
  type SourceFileServices,
} from "../../connectors/files/list.ts";
import type { DeliveryEntry } from "../../lake/ledger.ts";
import { deduplicate } from "../../util/collections.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { FdeError } from "../../util/errors.ts";
import type { DeliveryContent } from "../delivery-content.ts";

export const MISSING_FILE_MESSAGE =
  'the source file is missing or has changed since it was delivered, and the lake has no raw copy. Restore the file, or run "fde retract".';

/** Returns the hash of the bytes that a delivery is read from, before any redaction. */
export const getReadHash = ({ hash, bytesHash, redaction }: DeliveryContent): string =>
  redaction?.hash ?? bytesHash ?? hash;

export type FileLocation = Pick<DeliveryEntry, "path" | "stamp">;

type FetchedFile = DownloadedFile & { readonly file: LandingFile };

const FETCH_CONCURRENCY = 4;

/** Tracks and reads the source files of deliveries that have no raw copy in the lake. */
export class ExternalFiles {
  readonly #services: SourceFileServices;
  /** Where each hash was last seen. */
  readonly #locations = new Map<string, FileLocation>();

  constructor(services: SourceFileServices) {
    this.#services = services;
  }

  getLocation(hash: string): FileLocation | undefined {
    return this.#locations.get(hash);
  }

  setLocation(hash: string, location: FileLocation): void {
    this.#locations.set(hash, location);
  }

  /** Returns the deliveries whose bytes are in no known file. Paths that this session has not seen are hashed first. */
  async findMissing<D extends DeliveryContent>(deliveries: readonly D[]): Promise<D[]> {
    const isUnseen = (delivery: D): boolean => !delivery.raw && !this.#locations.has(getReadHash(delivery));
    const unseen = deliveries.filter(isUnseen);
    const seenPaths = new Set([...this.#locations.values()].map(({ path }) => path));
    const paths = deduplicate(unseen.map(({ path }) => path)).filter((path) => !seenPaths.has(path));
    await mapConcurrently(paths, FETCH_CONCURRENCY, async (path) => {
      const fetched = await this.#fetchPath(path);
      fetched?.discard();
      if (fetched) this.setLocation(fetched.hash, { path, stamp: fetched.file.stored.stamp });
    });
    return unseen.filter(isUnseen);
  }

  /** Calls `work` with local paths by hash. Throws unless each has the delivered bytes both before and after `work`. */
  async withLocalPaths<T>(
    deliveries: readonly DeliveryContent[],
    work: (paths: ReadonlyMap<string, string>) => Promise<T>,
  ): Promise<T> {
    const createMissingError = (path: string): FdeError => new FdeError("data", `${path}: ${MISSING_FILE_MESSAGE}`);
    const pathsByHash = new Map(deliveries.map(({ hash, path }) => [hash, path]));
    const fetchedFiles: FetchedFile[] = [];
    try {
      await mapConcurrently([...pathsByHash], FETCH_CONCURRENCY, async ([hash, path]) => {
        const fetched = await this.#fetchPath(this.getLocation(hash)?.path ?? path);
        if (fetched) fetchedFiles.push(fetched);
        if (fetched?.hash !== hash) throw createMissingError(path);
      });
      const result = await work(new Map(fetchedFiles.map(({ hash, local }) => [hash, local])));
      await mapConcurrently(fetchedFiles, FETCH_CONCURRENCY, async ({ file }) => {
        if (!(await isUnchanged(file))) throw createMissingError(file.path);
      });
      return result;
    } finally {
      for (const { discard } of fetchedFiles) discard();
    }
  }

  async #fetchPath(path: string): Promise<FetchedFile | undefined> {
    const file = await findLandingFile(this.#services, path);
    const fetched = file && (await fetchFile(this.#services, file));
    return fetched && { ...fetched, file };
  }
}

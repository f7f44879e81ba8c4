// Stores the marker of a file destination, and the labels of its files, in the names of empty files in a hidden
// directory. Readers that skip neither hidden files nor other extensions, such as Polars, do skip empty files.

import { mkdirSync } from "node:fs";
import { isAbsolute } from "node:path";
import { getDirectoryIdentity } from "../../storage/directory-identity.ts";
import type { Store } from "../../storage/store.ts";
import { mapConcurrently } from "../../util/concurrency.ts";
import { createNonce, hashJson } from "../../util/hash.ts";
import type { DestinationState } from "../destination.ts";
import { decodeLabelRanges, encodeLabelRanges } from "../label-ranges.ts";
import type { StoredMarker } from "../stored-marker.ts";

const MARKER_NAME = /^owner_([^_]+)_([^_]+)_(\d+)_([^_]+)_([^_]+)_([^_]+)$/;
const RANGE_PREFIX = "partitions_";
const STALE_PREFIX = "stale_";

interface MarkerFile {
  readonly name: string;
  readonly marker: StoredMarker;
  /** Identifies the output directory that it was written in. */
  readonly directoryHash: string;
}

function parseMarkerFiles(names: readonly string[]): MarkerFile[] {
  return names.flatMap((name) => {
    const [, lake, instance = "", seq, commit = "", definition = "", directoryHash = ""] = MARKER_NAME.exec(name) ?? [];
    return lake ? [{ name, marker: { lake, instance, seq: Number(seq), commit, definition }, directoryHash }] : [];
  });
}

const parseLabels = (names: readonly string[]): Set<string> =>
  decodeLabelRanges(names.flatMap((name) => (name.startsWith(RANGE_PREFIX) ? name.slice(RANGE_PREFIX.length) : [])));

export class MarkerDirectory {
  readonly #store: Store;
  readonly #keyPrefix: string;
  /** The markers and stale flags that the first `readState` found. The caller decided to write on the basis of these. */
  #knownNames: readonly string[] | undefined;

  /** `layoutKey` distinguishes the destinations that share the output directory `store`. */
  constructor(store: Store, layoutKey: string) {
    this.#store = store;
    this.#keyPrefix = `.fde-destination/${layoutKey}/`;
  }

  async readState(): Promise<Omit<DestinationState, "isEmpty">> {
    const names = await this.#listNames();
    const files = parseMarkerFiles(names);
    const staleNames = names.filter((name) => name.startsWith(STALE_PREFIX));
    this.#knownNames ??= [...files.map(({ name }) => name), ...staleNames];
    return {
      markers: files.map(({ marker }) => marker),
      ownedLabels: parseLabels(names),
      isCopy: files.length > 0 && files.every(({ directoryHash }) => directoryHash !== this.#hashDirectory()),
      isStale: staleNames.length > 0,
    };
  }

  /** Returns true if a lake other than that of `marker` has stored a marker since the first `readState`. */
  async hasNewOwner({ instance }: StoredMarker): Promise<boolean> {
    return parseMarkerFiles(await this.#listNames()).some(
      ({ name, marker }) => marker.instance !== instance && !this.#knownNames?.includes(name),
    );
  }

  /**
   * Replaces the known markers, or returns false if another lake is doing the same. Each writer stores its marker before
   * it lists the others, so of two lakes that race, at least one sees the other and withdraws.
   */
  async writeMarker(marker: StoredMarker): Promise<boolean> {
    if (isAbsolute(this.#store.url)) mkdirSync(this.#store.url, { recursive: true });
    const { lake, instance, seq, commit, definition } = marker;
    const name = ["owner", lake, instance, seq, commit, definition, this.#hashDirectory()].join("_");
    const knownNames = this.#knownNames ?? [];
    await this.#store.put(this.#keyPrefix + name, "");
    if (await this.hasNewOwner(marker)) {
      await this.#deleteNames([name]);
      return false;
    }
    await this.#deleteNames(knownNames.filter((knownName) => knownName !== name));
    return true;
  }

  /** Returns true if another lake has replaced the markers of the lake that stored `marker`. */
  async wasTakenOver({ instance }: StoredMarker): Promise<boolean> {
    const files = parseMarkerFiles(await this.#listNames());
    return files.length > 0 && files.every(({ marker }) => marker.instance !== instance);
  }

  /** Makes the owner's next send replace every partition, and remove those of `labels` that it does not have. */
  async markStale(labels: readonly string[]): Promise<void> {
    await this.updateLabels(labels, []);
    await this.#store.put(this.#keyPrefix + STALE_PREFIX + createNonce(), "");
  }

  /** New ranges are stored before the old ones are deleted, so a label that stays is never absent. */
  async updateLabels(addedLabels: readonly string[], removedLabels: readonly string[]): Promise<void> {
    const oldNames = new Set((await this.#listNames()).filter((name) => name.startsWith(RANGE_PREFIX)));
    const labels = new Set([...parseLabels([...oldNames]), ...addedLabels]);
    for (const label of removedLabels) labels.delete(label);
    const newNames = new Set(encodeLabelRanges(labels).map((range) => RANGE_PREFIX + range));
    const missingNames = [...newNames].filter((name) => !oldNames.has(name));
    await mapConcurrently(missingNames, 16, (name) => this.#store.put(this.#keyPrefix + name, ""));
    await this.#deleteNames([...oldNames].filter((name) => !newNames.has(name)));
  }

  #hashDirectory(): string {
    return hashJson(getDirectoryIdentity(this.#store, "")).slice(0, 16);
  }

  async #listNames(): Promise<string[]> {
    return (await this.#store.list(this.#keyPrefix)).map(({ key }) => key.slice(this.#keyPrefix.length));
  }

  #deleteNames(names: readonly string[]): Promise<void> {
    return this.#store.delete(names.map((name) => this.#keyPrefix + name));
  }
}

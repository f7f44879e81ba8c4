// A path that supplies columns is part of its file's data. Profiles, parsed rows, fingerprints and the detection of
// repeated deliveries are all keyed by a delivery's hash, so that hash is extended with the path's values.

import { listCaptureNames } from "../graph/glob.ts";
import { createPathFieldParser } from "../graph/path-fields.ts";
import type { DeliveryEntry } from "../lake/ledger.ts";
import type { FileSpec } from "../readers/file-spec.ts";
import { createPathValueReader } from "../readers/path-columns.ts";
import { getOrCreate } from "../util/collections.ts";
import { computeHash } from "../util/hash.ts";
import type { DeliveryContent } from "./delivery-content.ts";

type PathSpec = Pick<FileSpec, "glob" | "columns">;

/** Returns a function that serializes the column values and captures of a path. The text is empty if it has none. */
export function createPathKeyFunction(spec: PathSpec): (path: string) => string {
  const { glob = "" } = spec;
  const [readValues, parseFields] = [createPathValueReader(spec), createPathFieldParser(glob)];
  const captureNames = listCaptureNames(glob);
  const keysByPath = new Map<string, string>();
  const computeKey = (path: string): string => {
    const entries = [...readValues({ name: path }), ...captureNames.map((name) => parseFields(path).get(name))];
    return entries.length > 0 ? JSON.stringify(entries) : "";
  };
  if (captureNames.length > 0) return (path) => getOrCreate(keysByPath, path, () => computeKey(path));
  return (path) => {
    if (!path.includes("=")) return "";
    const directory = path.slice(0, path.lastIndexOf("/") + 1);
    return getOrCreate(keysByPath, directory, () => computeKey(directory));
  };
}

/** The result is an input to stored hashes. */
export const extendHash = (hash: string, pathKey: string): string => (pathKey ? computeHash(hash + pathKey) : hash);

export const extendContentHash = (content: DeliveryContent, pathKey: string): DeliveryContent =>
  pathKey ? { ...content, hash: extendHash(content.hash, pathKey), bytesHash: content.hash } : content;

interface ExtendedDelivery extends DeliveryEntry {
  /** The `hash` that the ledger has. */
  readonly ledgerHash?: string;
}

/** Extends the hashes of each version in `histories`, which is keyed by path. */
export function extendHistoryHashes<Version extends DeliveryEntry>(
  histories: ReadonlyMap<string, readonly Version[]>,
  spec: PathSpec,
): ReadonlyMap<string, readonly Version[]> {
  const getPathKey = createPathKeyFunction(spec);
  if (![...histories.keys()].some(getPathKey)) return histories;
  const extendVersion = (version: Version): Version & ExtendedDelivery => {
    const { hash, grewFrom, equivalentHash } = version;
    const pathKey = getPathKey(version.path);
    const extendedHashes = {
      hash: extendHash(hash, pathKey),
      grewFrom: grewFrom && extendHash(grewFrom, pathKey),
      equivalentHash: equivalentHash && extendHash(equivalentHash, pathKey),
    };
    return Object.assign({}, version, extendedHashes, { ledgerHash: hash });
  };
  return new Map([...histories].map(([path, history]) => [path, history.map(extendVersion)]));
}

/** Reverses `extendHistoryHashes` for one version. */
export const restoreLedgerHash = (delivery: ExtendedDelivery): DeliveryEntry =>
  delivery.ledgerHash ? { ...delivery, hash: delivery.ledgerHash } : delivery;

import type { ErasureSource } from "./erasure-source.ts";
import { parseKeyHash } from "./keys.ts";
import type { StoredLedgerEntry } from "./stored-ledger.ts";
import type { Extensible } from "./unknown-fields.ts";

/** Records that an erasure removed a delivery's only remaining row in a period, or its newest. */
export interface PeriodTombstone extends Extensible {
  /** The grain, time column and order columns for which it is valid. */
  readonly by: string;
  /** The period's label. It is empty in a marker, which only records that the tombstones for `by` are complete. */
  readonly period: string;
  /** The newest row's values in the order columns, as text. */
  readonly order: readonly (string | null)[];
  /** The instants of those values as text, where the table compares instants. Null for any other column. */
  readonly instants?: readonly (string | null)[] | undefined;
  /** Set where no row is left in the period. */
  readonly emptied?: true | undefined;
  /** Set on a row tombstone, which has no `period`: the hash of the key whose version was erased. */
  readonly identity?: string | undefined;
  /** Set on a tombstone that was read from `inheritedTombstones`. It is not stored. */
  readonly isInherited?: true | undefined;
}

/** An erased value, of which only salted hashes are kept. */
export interface ErasedValue {
  readonly column: string;
  readonly salt: string;
  /** For each type, the hash of the salt and the value as DuckDB prints it in that type. */
  readonly hashes: Readonly<Record<string, string>>;
}

interface BranchScoped {
  /** The branch that added the entry, and the only one that reads it. Undefined for main, whose entries are shared. */
  readonly branch?: string | undefined;
}

/** Records one version of a landing file. */
export interface DeliveryEntry extends BranchScoped, Extensible {
  readonly kind: "delivery";
  /** In the form that the project's globs use. */
  readonly path: string;
  readonly hash: string;
  readonly bytes: number;
  /** The key of the lake's copy, which lacks any erased records. */
  readonly raw?: string | undefined;
  /** The periods in which an erasure removed its only remaining row, or its newest. It still covers those periods. */
  readonly tombstones?: readonly PeriodTombstone[] | undefined;
  /** The tombstones that the path's previous version had when this version was delivered. */
  readonly inheritedTombstones?: readonly PeriodTombstone[] | undefined;
  /** Set where an erasure could not read it, and removed all of it. */
  readonly dropped?: true | undefined;
  /** The change token from the file's store, which shows that the file is unchanged without reading it. */
  readonly stamp: string;
  /** The wall-clock time of the delivery. */
  readonly at: string;
  /** The day that an undated dump represents. */
  readonly snapshotDate?: string | undefined;
  /** Vanished paths that held this path's previous bytes: its former names. */
  readonly previousPaths?: readonly string[] | undefined;
  /** The hash of another path's previous bytes, with which these begin: a log that grew and was then rotated. */
  readonly grewFrom?: string | undefined;
  /** The hash of an earlier delivery that has the same contents in another compression. */
  readonly equivalentHash?: string | undefined;
  /** The `start` and `end` that a `rows` function was given for its period, in milliseconds since 1970. */
  readonly bounds?: readonly [start: number, end: number] | undefined;
  /** Set on an incremental pull. The source connector defines its fields. */
  readonly cursor?: object | undefined;
}

/** Retracts all earlier deliveries of a path. */
export interface Retraction extends BranchScoped, Extensible {
  readonly kind: "retraction";
  readonly path: string;
  readonly at: string;
  /** If set, only the snapshot of that day is retracted. */
  readonly snapshotDate?: string | undefined;
}

/** Undoes a path's last retraction. */
export interface Restoration extends BranchScoped, Extensible {
  readonly kind: "restoration";
  readonly path: string;
  readonly at: string;
}

/** Records that a delivered file is gone from landing. Each input's `onChange` decides what that means for its rows. */
export interface Disappearance extends BranchScoped, Extensible {
  readonly kind: "disappearance";
  readonly path: string;
  readonly at: string;
  /** A file that appeared in its part set meanwhile. Undefined if none did. */
  readonly successor?: string | undefined;
  /** Set if the names or a new `_SUCCESS` show that another job overwrote the part set. */
  readonly isOverwrite?: true | undefined;
}

/** Excludes from the lake all records that have a given value in a column. */
export interface Erasure extends ErasedValue, Extensible {
  readonly kind: "erasure";
  readonly path: "";
  readonly at: string;
  /** An erasure applies to every branch. */
  readonly branch?: undefined;
  /** The globs whose deliveries were searched. */
  readonly globs: readonly string[];
  /** The inputs that had the column. Undefined if release 0.1.0 recorded the erasure. */
  readonly sources?: readonly ErasureSource[] | undefined;
  /** Set if it applies only to the records of `sources`, and not to other columns of the same name. */
  readonly scoped?: true | undefined;
}

/** An entry of a kind that a later release defines. It is ignored, and written back unchanged. */
export interface UnknownEntry extends BranchScoped {
  readonly kind: "unknown";
  readonly path: string;
  readonly at: string;
  readonly stored: StoredLedgerEntry;
}

export type LedgerEntry = DeliveryEntry | Retraction | Restoration | Disappearance | Erasure | UnknownEntry;

export const listErasures = (ledger: readonly LedgerEntry[]): Erasure[] =>
  ledger.filter((entry) => entry.kind === "erasure");

/** Returns the hash of a delivery's raw copy, which an erasure changes. `hash` remains that of the delivered bytes. */
export const getContentHash = ({ raw, hash }: DeliveryEntry): string => (raw && parseKeyHash(raw)) ?? hash;

/** Returns the hash that deliveries share if they differ only in their compression. */
export const getIdentityHash = ({ hash, equivalentHash }: Pick<DeliveryEntry, "hash" | "equivalentHash">): string =>
  equivalentHash ?? hash;

/** Returns true if an erasure has rewritten or dropped the delivery's raw copy. */
export const wasRedacted = (delivery: DeliveryEntry): boolean =>
  Boolean(delivery.dropped) || getContentHash(delivery) !== delivery.hash;

/** Returns the `deliveries` that `retraction` covers. One of main covers a branch's only if it has the same bytes. */
function listCoveredDeliveries(deliveries: readonly DeliveryEntry[], retraction: Retraction): DeliveryEntry[] {
  const candidates = deliveries.filter(
    ({ snapshotDate }) => !retraction.snapshotDate || retraction.snapshotDate === snapshotDate,
  );
  if (retraction.branch) return candidates;
  const mainHashes = new Set(candidates.flatMap(({ branch, hash }) => (branch ? [] : [hash])));
  return candidates.filter(({ hash }) => mainHashes.has(hash));
}

/** Returns the deliveries among one path's `entries` that are neither retracted nor dropped, oldest first. */
export function listUnretractedDeliveries(entries: readonly LedgerEntry[]): DeliveryEntry[] {
  const deliveries: DeliveryEntry[] = [];
  const activeRetractions = new Map<Retraction | undefined, DeliveryEntry[]>();
  // A restoration on main undoes main's last retraction, whatever a branch has retracted or restored since.
  const mainRetractions: Retraction[] = [];
  for (const entry of entries) {
    if (entry.kind === "delivery") deliveries.push(entry);
    else if (entry.kind === "restoration")
      activeRetractions.delete(entry.branch ? [...activeRetractions.keys()].at(-1) : mainRetractions.pop());
    else if (entry.kind === "retraction") {
      activeRetractions.set(entry, listCoveredDeliveries(deliveries, entry));
      if (!entry.branch) mainRetractions.push(entry);
    }
  }
  const retracted = new Set([...activeRetractions.values()].flat());
  return deliveries.filter((delivery) => !retracted.has(delivery) && !delivery.dropped);
}

// Converts ledger entries between their in-memory and stored types.

import { decodeErasureSource, encodeErasureSource } from "./erasure-source.ts";
import type {
  DeliveryEntry,
  Disappearance,
  ErasedValue,
  Erasure,
  LedgerEntry,
  PeriodTombstone,
  Restoration,
  Retraction,
} from "./ledger.ts";
import type {
  StoredDelivery,
  StoredDisappearance,
  StoredErasedValue,
  StoredErasure,
  StoredLedgerEntry,
  StoredRestoration,
  StoredRetraction,
  StoredTombstone,
} from "./stored-ledger.ts";
import { getUnknownFields, type KnownKeys } from "./unknown-fields.ts";

const TOMBSTONE_KEYS: KnownKeys<StoredTombstone> = {
  by: true,
  period: true,
  order: true,
  instants: true,
  emptied: true,
  identity: true,
};

export const encodeTombstone = (tombstone: PeriodTombstone): StoredTombstone => ({
  by: tombstone.by,
  period: tombstone.period,
  order: tombstone.order,
  instants: tombstone.instants,
  emptied: tombstone.emptied,
  identity: tombstone.identity,
  ...tombstone.unknownFields,
});

export const decodeTombstone = (stored: StoredTombstone): PeriodTombstone => ({
  by: stored.by,
  period: stored.period,
  order: stored.order,
  instants: stored.instants,
  emptied: stored.emptied,
  identity: stored.identity,
  unknownFields: getUnknownFields(stored, TOMBSTONE_KEYS),
});

const DELIVERY_KEYS: KnownKeys<StoredDelivery> = {
  kind: true,
  path: true,
  hash: true,
  bytes: true,
  raw: true,
  stamp: true,
  at: true,
  capturedFor: true,
  formerly: true,
  grewFrom: true,
  sameAs: true,
  bounds: true,
  cursor: true,
  inherited: true,
  vacated: true,
  dropped: true,
  branch: true,
};

const encodeDelivery = (delivery: DeliveryEntry): StoredDelivery => ({
  kind: "delivery",
  path: delivery.path,
  hash: delivery.hash,
  bytes: delivery.bytes,
  raw: delivery.raw,
  stamp: delivery.stamp,
  at: delivery.at,
  capturedFor: delivery.snapshotDate,
  formerly: delivery.previousPaths,
  grewFrom: delivery.grewFrom,
  sameAs: delivery.equivalentHash,
  bounds: delivery.bounds,
  cursor: delivery.cursor,
  inherited: delivery.inheritedTombstones?.map(encodeTombstone),
  vacated: delivery.tombstones?.map(encodeTombstone),
  dropped: delivery.dropped,
  branch: delivery.branch,
  ...delivery.unknownFields,
});

const decodeDelivery = (stored: StoredDelivery): DeliveryEntry => ({
  kind: "delivery",
  path: stored.path,
  hash: stored.hash,
  bytes: stored.bytes,
  raw: stored.raw,
  stamp: stored.stamp,
  at: stored.at,
  snapshotDate: stored.capturedFor,
  previousPaths: stored.formerly,
  grewFrom: stored.grewFrom,
  equivalentHash: stored.sameAs,
  bounds: stored.bounds,
  cursor: stored.cursor,
  inheritedTombstones: stored.inherited?.map(decodeTombstone),
  tombstones: stored.vacated?.map(decodeTombstone),
  dropped: stored.dropped,
  branch: stored.branch,
  unknownFields: getUnknownFields(stored, DELIVERY_KEYS),
});

const RETRACTION_KEYS: KnownKeys<StoredRetraction> = {
  kind: true,
  path: true,
  at: true,
  capturedFor: true,
  branch: true,
};

const encodeRetraction = (retraction: Retraction): StoredRetraction => ({
  kind: "retraction",
  path: retraction.path,
  at: retraction.at,
  capturedFor: retraction.snapshotDate,
  branch: retraction.branch,
  ...retraction.unknownFields,
});

const decodeRetraction = (stored: StoredRetraction): Retraction => ({
  kind: "retraction",
  path: stored.path,
  at: stored.at,
  snapshotDate: stored.capturedFor,
  branch: stored.branch,
  unknownFields: getUnknownFields(stored, RETRACTION_KEYS),
});

const RESTORATION_KEYS: KnownKeys<StoredRestoration> = { kind: true, path: true, at: true, branch: true };

const encodeRestoration = (restoration: Restoration): StoredRestoration => ({
  kind: "restoration",
  path: restoration.path,
  at: restoration.at,
  branch: restoration.branch,
  ...restoration.unknownFields,
});

const decodeRestoration = (stored: StoredRestoration): Restoration => ({
  kind: "restoration",
  path: stored.path,
  at: stored.at,
  branch: stored.branch,
  unknownFields: getUnknownFields(stored, RESTORATION_KEYS),
});

const DISAPPEARANCE_KEYS: KnownKeys<StoredDisappearance> = {
  kind: true,
  path: true,
  at: true,
  successor: true,
  overwritten: true,
  branch: true,
};

const encodeDisappearance = (disappearance: Disappearance): StoredDisappearance => ({
  kind: "disappearance",
  path: disappearance.path,
  at: disappearance.at,
  successor: disappearance.successor,
  overwritten: disappearance.isOverwrite,
  branch: disappearance.branch,
  ...disappearance.unknownFields,
});

const decodeDisappearance = (stored: StoredDisappearance): Disappearance => ({
  kind: "disappearance",
  path: stored.path,
  at: stored.at,
  successor: stored.successor,
  isOverwrite: stored.overwritten,
  branch: stored.branch,
  unknownFields: getUnknownFields(stored, DISAPPEARANCE_KEYS),
});

export const encodeErasedValue = (erased: ErasedValue): StoredErasedValue => ({
  column: erased.column,
  salt: erased.salt,
  hashes: erased.hashes,
});

const ERASURE_KEYS: KnownKeys<StoredErasure> = {
  kind: true,
  path: true,
  at: true,
  column: true,
  salt: true,
  hashes: true,
  globs: true,
  sources: true,
  scoped: true,
};

const encodeErasure = (erasure: Erasure): StoredErasure => ({
  kind: "erasure",
  path: erasure.path,
  at: erasure.at,
  column: erasure.column,
  salt: erasure.salt,
  hashes: erasure.hashes,
  globs: erasure.globs,
  sources: erasure.sources?.map(encodeErasureSource),
  scoped: erasure.scoped,
  ...erasure.unknownFields,
});

const decodeErasure = (stored: StoredErasure): Erasure => ({
  kind: "erasure",
  path: stored.path,
  at: stored.at,
  column: stored.column,
  salt: stored.salt,
  hashes: stored.hashes,
  globs: stored.globs,
  sources: stored.sources?.map(decodeErasureSource),
  scoped: stored.scoped,
  unknownFields: getUnknownFields(stored, ERASURE_KEYS),
});

export function encodeLedgerEntry(entry: LedgerEntry): StoredLedgerEntry {
  switch (entry.kind) {
    case "delivery":
      return encodeDelivery(entry);
    case "retraction":
      return encodeRetraction(entry);
    case "restoration":
      return encodeRestoration(entry);
    case "disappearance":
      return encodeDisappearance(entry);
    case "erasure":
      return encodeErasure(entry);
    case "unknown":
      return entry.stored;
  }
}

export function decodeLedgerEntry(stored: StoredLedgerEntry): LedgerEntry {
  const { path, at, branch }: Pick<StoredRestoration, "path" | "at" | "branch"> = stored;
  switch (stored.kind) {
    case "delivery":
      return decodeDelivery(stored);
    case "retraction":
      return decodeRetraction(stored);
    case "restoration":
      return decodeRestoration(stored);
    case "disappearance":
      return decodeDisappearance(stored);
    case "erasure":
      return decodeErasure(stored);
    default:
      return { kind: "unknown", path, at, branch, stored };
  }
}

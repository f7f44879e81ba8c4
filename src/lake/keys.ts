// The keys of a lake's files. docs/lake-format.md is the specification.

import type { TableFormat } from "../definition/table-formats/registry.ts";
import { formatMonth, formatPeriod, type Grain, type Period } from "../time/period.ts";
import { createNonce } from "../util/hash.ts";

export const KEY_PREFIXES = {
  log: "_fde/log/",
  packs: "_fde/meta/",
  objects: "_fde/objects/",
  raw: "_fde/raw/",
  results: "_fde/results/",
  udfCache: "_fde/memos/",
  profiles: "_fde/surveys/",
  temp: "_fde/tmp/",
  intents: "_fde/intents/",
  repairs: "_fde/repairs/",
  runs: "_fde/runs/",
  syncStates: "_fde/sent/",
} as const;

/** Returns the key prefix of all tables that are published in `format`. */
export const getTableFormatPrefix = (format: TableFormat): string => `_fde/${format}/`;

export const HEAD_HINT_KEY = "_fde/head";

export const getLogKey = (seq: number): string => `${KEY_PREFIXES.log}${String(seq).padStart(10, "0")}.json`;

export const getPackKey = (packName: string): string => `${KEY_PREFIXES.packs}${packName}.txt`;

// A key is never reused, even for the same bytes, so gc cannot delete a file that a writer has just recreated.

export const createObjectKey = (grain: Grain, period: Period, hash: string): string =>
  `${KEY_PREFIXES.objects}${formatMonth(grain, period)}/${formatPeriod(grain, period)}_${hash}_${createNonce()}.parquet`;

export const createRawKey = (hash: string): string => `${KEY_PREFIXES.raw}${hash}_${createNonce()}`;

/** Returns the content hash in the key of an object, a raw copy or any other file named `<hash>_<nonce>`. */
export const parseKeyHash = (key: string): string | undefined => /([0-9a-f]{32})_[0-9a-f]+(\.[a-z]+)?$/.exec(key)?.[1];

export const getKeyBasename = (key: string): string => key.slice(key.lastIndexOf("/") + 1);

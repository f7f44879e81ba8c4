// Ledger entries as they are stored.
// The keys are frozen: they are part of the lake format (docs/lake-format.md). Never rename one.

/** Also an input to the hash that identifies a delivery, so the order of its keys is frozen too. */
export interface StoredTombstone {
  readonly by: string;
  readonly period: string;
  readonly order: readonly (string | null)[];
  readonly instants?: readonly (string | null)[] | undefined;
  readonly emptied?: true | undefined;
  readonly identity?: string | undefined;
}

export interface StoredDelivery {
  readonly kind: "delivery";
  readonly path: string;
  readonly hash: string;
  readonly bytes: number;
  readonly raw?: string | undefined;
  readonly stamp: string;
  readonly at: string;
  readonly capturedFor?: string | undefined;
  readonly formerly?: readonly string[] | undefined;
  readonly grewFrom?: string | undefined;
  readonly sameAs?: string | undefined;
  readonly bounds?: readonly [start: number, end: number] | undefined;
  /** The source connector defines its stored fields. */
  readonly cursor?: object | undefined;
  readonly inherited?: readonly StoredTombstone[] | undefined;
  readonly vacated?: readonly StoredTombstone[] | undefined;
  readonly dropped?: true | undefined;
  readonly branch?: string | undefined;
}

export interface StoredRetraction {
  readonly kind: "retraction";
  readonly path: string;
  readonly at: string;
  readonly capturedFor?: string | undefined;
  readonly branch?: string | undefined;
}

export interface StoredDisappearance {
  readonly kind: "disappearance";
  readonly path: string;
  readonly at: string;
  readonly successor?: string | undefined;
  readonly overwritten?: true | undefined;
  readonly branch?: string | undefined;
}

export interface StoredRestoration {
  readonly kind: "restoration";
  readonly path: string;
  readonly at: string;
  readonly branch?: string | undefined;
}

/** Also an input to the hash of a delivery that is filtered when read, so the order of its keys is frozen too. */
export interface StoredErasedValue {
  readonly column: string;
  readonly salt: string;
  readonly hashes: Readonly<Record<string, string>>;
}

export interface StoredErasureSource {
  readonly table?: string | undefined;
  readonly glob: string;
  readonly column: string;
  readonly columns: readonly {
    readonly name: string;
    readonly type: string;
    readonly fields: readonly string[];
    readonly from?: "file" | "path" | undefined;
    readonly occurrence?: number | undefined;
    readonly optional: boolean;
    readonly sql?: string | undefined;
    readonly formats: readonly string[];
    readonly zone?: string | undefined;
  }[];
  /** The options of `files()`, under their public names. */
  readonly options?: object | undefined;
  readonly stream?:
    | {
        readonly format: "debezium" | "maxwell" | "dms";
        readonly table?: readonly string[] | undefined;
        readonly key: readonly string[];
      }
    | undefined;
  readonly sqlHash?: string | undefined;
  readonly selectionHash?: string | undefined;
  readonly undeclared?: true | undefined;
}

export interface StoredErasure extends StoredErasedValue {
  readonly kind: "erasure";
  readonly path: "";
  readonly at: string;
  readonly globs: readonly string[];
  readonly sources?: readonly StoredErasureSource[] | undefined;
  readonly scoped?: true | undefined;
}

/** A later release may also write entries of other kinds. Each has `kind`, `path`, `at` and, on a branch, `branch`. */
export type StoredLedgerEntry =
  StoredDelivery | StoredRetraction | StoredRestoration | StoredDisappearance | StoredErasure;

export type StoredLedgerPage = readonly StoredLedgerEntry[];

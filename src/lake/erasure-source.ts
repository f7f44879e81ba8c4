// Describes where an erasure found its column, so that any later definition of the same records is filtered too.

import type { FileOptions } from "../definition/source-inputs.ts";
import type { CdcFormat, SourceColumn } from "../graph/types.ts";
import type { StoredErasureSource } from "./stored-ledger.ts";
import { type Extensible, getUnknownFields, type KnownKeys } from "./unknown-fields.ts";

/** A source input that had the erased column, as it was defined at the time of the erasure. */
export interface ErasureSource extends Extensible {
  readonly table?: string | undefined;
  readonly glob: string;
  /** The name of the erased column among `columns`. */
  readonly column: string;
  readonly columns: readonly SourceColumn[];
  readonly options?: FileOptions | undefined;
  readonly stream?: CdcFormat | undefined;
  /** The hash of the erased column's SQL. Set if it is computed, and any column's SQL was omitted for a secret. */
  readonly sqlHash?: string | undefined;
  /** Identifies the records that were read. Set if an option was omitted for a secret. */
  readonly selectionHash?: string | undefined;
  /** Set if the table never declared the field, so that a file may lack it. */
  readonly undeclared?: true | undefined;
}

const SOURCE_KEYS: KnownKeys<StoredErasureSource> = {
  table: true,
  glob: true,
  column: true,
  columns: true,
  options: true,
  stream: true,
  sqlHash: true,
  selectionHash: true,
  undeclared: true,
};

const copyKnownFields = ({
  table,
  glob,
  column,
  columns,
  options,
  stream,
  sqlHash,
  selectionHash,
  undeclared,
}: ErasureSource): StoredErasureSource => ({
  table,
  glob,
  column,
  columns: columns.map(({ name, type, fields, occurrence, from, optional, sql, formats, zone }) => ({
    name,
    type,
    fields,
    from,
    occurrence,
    optional,
    sql,
    formats,
    zone,
  })),
  options,
  stream: stream && { format: stream.format, table: stream.table, key: stream.key },
  sqlHash,
  selectionHash,
  undeclared,
});

export const encodeErasureSource = (source: ErasureSource): StoredErasureSource => ({
  ...copyKnownFields(source),
  ...source.unknownFields,
});

export const decodeErasureSource = (stored: StoredErasureSource): ErasureSource => ({
  ...copyKnownFields(stored),
  unknownFields: getUnknownFields(stored, SOURCE_KEYS),
});

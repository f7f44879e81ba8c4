import { throwUsageError } from "../../util/errors.ts";
import { type BuilderOptions, freezeDefinition } from "../frozen.ts";
import type { PostgresInput } from "../source-inputs.ts";
import type { SourceMetadata } from "./metadata.ts";

type PostgresOptions = BuilderOptions<PostgresInput, "url" | "options"> &
  PostgresInput["options"] & {
    /** `postgres://user:password@host/database`. It is never stored or shown. */
    readonly url: string | undefined;
  };

/** Pulls a PostgreSQL table or query: all rows, or with `cursor` the rows that are new since the last pull. */
export const postgres = ({ url, onBadRow, onChange, archived, ...rest }: PostgresOptions): PostgresInput =>
  freezeDefinition({ ...rest, kind: "postgres", url: () => url, options: { onBadRow, onChange, archived } });

export const postgresMetadata: SourceMetadata<PostgresInput> = {
  format: "parquet",
  getDefaultName: ({ table }) => table?.replace(/^public\./, ""),
  getPullScope: ({ cursor }) => (cursor ? "cursor" : "all"),
  validate({ table, query, cursor, lookback }) {
    if (!table === !query) throwUsageError("postgres() reads a table or a query. Give exactly one of them.");
    if (lookback !== undefined && !cursor)
      throwUsageError("lookback has no effect without a cursor. Set one, or remove it.");
  },
};

import { freezeDefinition } from "../frozen.ts";
import type { DestinationMetadata } from "./metadata.ts";

export interface ToPostgres {
  readonly kind: "toPostgres";
  /** Wrapped in a function, so that no hash, cache or error message of a definition can contain the password. */
  readonly url: () => string | undefined;
  /** `table` or `schema.table`. */
  readonly table: string;
  /** Keeps one row for each value of these columns. */
  readonly key?: string | readonly string[] | undefined;
}

type PostgresOptions = Pick<ToPostgres, "table" | "key"> & {
  /** `postgres://user:password@host/database`. It is never stored or shown. */
  readonly url: string | undefined;
};

/** Exports to a PostgreSQL table, in which each changed partition is replaced, or upserted if `key` is set. */
export const toPostgres = ({ url, ...rest }: PostgresOptions): ToPostgres =>
  freezeDefinition({ ...rest, kind: "toPostgres", url: () => url });

export const toPostgresMetadata: DestinationMetadata<ToPostgres> = {
  yamlForms: ["toPostgres: { urlFrom: VARIABLE, table, key }"],
  parseYaml(value) {
    const { urlFrom, ...options } = Object(value);
    if ("url" in options || typeof urlFrom !== "string" || !/^[a-z_]\w*$/i.test(urlFrom))
      throw new Error(
        "toPostgres takes the name of the environment variable that holds its url, as in urlFrom: MART_URL",
      );
    return toPostgres({ ...options, url: process.env[urlFrom] });
  },
  createShape: ({ secret, text, names }) => ({ url: secret, table: text, key: names.optional() }),
  secretOptions: ["url"],
};

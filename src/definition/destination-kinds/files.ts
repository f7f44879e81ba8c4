import { freezeDefinition } from "../frozen.ts";
import type { DestinationMetadata } from "./metadata.ts";

const FILE_FORMATS = ["csv", "jsonl", "parquet"] as const;
export type FileFormat = (typeof FILE_FORMATS)[number];

export interface ToFiles {
  readonly kind: "toFiles";
  readonly path: string;
  /** The default is the extension of `path`, or Parquet for a directory. */
  readonly format?: FileFormat | undefined;
}

/** Exports each partition to a local or S3 file. `path` has `{ds}` and `{hour}`, or is the root of a Hive layout. */
export const toFiles = (path: string, options: Pick<ToFiles, "format"> = {}): ToFiles =>
  freezeDefinition({ ...options, kind: "toFiles", path });

export const toFilesMetadata: DestinationMetadata<ToFiles> = {
  yamlForms: ["toFiles: PATH", "toFiles: { path, format }"],
  parseYaml(value) {
    const { path, ...options } = Object(typeof value === "object" ? value : { path: value });
    return toFiles(path, options);
  },
  createShape: ({ text, oneOf }) => ({ path: text, format: oneOf(FILE_FORMATS).optional() }),
  secretOptions: [],
};

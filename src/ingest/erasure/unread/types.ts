import type { FileSpec } from "../../../readers/file-spec.ts";
import type { Layout } from "../../../readers/layout.ts";

/** How one table reads a file. */
export interface FileReading<Format extends Layout["format"] = Layout["format"]> {
  readonly spec: FileSpec;
  readonly layout: Extract<Layout, { readonly format: Format }>;
}

/** The unread parts of a file that have an erased value. */
export interface PartRemoval {
  readonly partCount: number;
  /** Writes the file without them. */
  write(outputPath: string): Promise<unknown>;
}

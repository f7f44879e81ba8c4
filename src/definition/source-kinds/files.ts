import { freezeDefinition } from "../frozen.ts";
import type { FilesInput } from "../source-inputs.ts";

/** Reads landing files. `{ds}` or `{ds:MM-dd-yyyy}` in `glob` takes a file's date from its path. */
export const files = (glob: string, options: FilesInput["options"] = {}): FilesInput =>
  freezeDefinition({ kind: "files", glob, options });

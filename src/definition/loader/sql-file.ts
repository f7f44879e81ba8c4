// `x.sql` is `model("x", { sql })`, with its options as YAML in a leading comment that starts with `fde`.
import { basename } from "node:path";
import { tokenize } from "../../sql/tokenizer.ts";
import { formatList } from "../../util/format.ts";
import { type Destination, findDestinationMetadata, listDestinationKinds } from "../destinations.ts";
import type { Declaration } from "./load.ts";

/** Parses one YAML `entry`. Its options are validated later. It may contain a URL, so errors must not quote it. */
function parseDestination(entry: unknown): Destination {
  const entries = Object.entries(Object(entry));
  const [kind, value] = entries[0] ?? [];
  const metadata = findDestinationMetadata(kind);
  if (entries.length === 1 && metadata && value) return metadata.parseYaml(value);
  const forms = listDestinationKinds().flatMap(([, { yamlForms }]) => yamlForms.map((form) => `"- ${form}"`));
  throw new Error(`write each of its destinations as ${formatList(forms.sort(), "or")}`);
}

export async function parseSqlFile(file: string, sql: string): Promise<Declaration> {
  const headerMatch = /^[ \t]*\/\*+\s*fde(?=[\s*])([\s\S]*?)\*\//m.exec(sql);
  const header = headerMatch?.[1];
  if (tokenize(sql.slice(0, headerMatch?.index ?? 0)).length > 0) throw new Error("it must come before the query");
  const options: unknown = header?.trim() ? (await import("yaml")).parse(header) : {};
  if (typeof options !== "object" || Array.isArray(options)) throw new Error('write each option as "name: value"');
  for (const key of ["kind", "name", "sql"]) {
    if (options && key in options) throw new Error(`remove "${key}", which comes from the file itself`);
  }
  const destinationOptions = options &&
    "destinations" in options && { destinations: [options.destinations].flat().map(parseDestination) };
  const declaration = { ...options, ...destinationOptions, kind: "model", name: basename(file, ".sql"), sql };
  return declaration;
}

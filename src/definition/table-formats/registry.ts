// The table formats that `publish` accepts. Their writers are registered in publish/table-format/registry.ts.

import type { TableFormatCapabilities } from "./capabilities.ts";
import { deltaCapabilities } from "./delta.ts";
import { icebergCapabilities } from "./iceberg.ts";

/** A key is stored in the lake, as the directory `_fde/<key>/` and in a `-`-separated marker, so it is one word. */
const CAPABILITIES = {
  iceberg: icebergCapabilities,
  delta: deltaCapabilities,
} satisfies Record<string, TableFormatCapabilities>;

export type TableFormat = keyof typeof CAPABILITIES;

export const TABLE_FORMATS = Object.keys(CAPABILITIES) as readonly TableFormat[];

export const getCapabilities = (format: TableFormat): TableFormatCapabilities => CAPABILITIES[format];

/** Returns the table formats in a `publish` setting, in the setting's order. */
export const filterTableFormats = (publish: readonly string[]): TableFormat[] =>
  publish.filter((name): name is TableFormat => Object.hasOwn(CAPABILITIES, name));

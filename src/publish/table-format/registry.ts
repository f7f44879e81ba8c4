import type { TableFormat } from "../../definition/table-formats/registry.ts";
import type { Format } from "./table-format.ts";

const FORMAT_LOADERS: Readonly<Record<TableFormat, () => Promise<Format>>> = {
  iceberg: async () => (await import("../iceberg/iceberg.ts")).iceberg,
  delta: async () => (await import("../delta/delta.ts")).delta,
};

export const loadTableFormat = (format: TableFormat): Promise<Format> => FORMAT_LOADERS[format]();

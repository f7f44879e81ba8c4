// The partition columns that some table formats require in each data file.

import type { Config } from "../definition/config.ts";
import { filterTableFormats, getCapabilities } from "../definition/table-formats/registry.ts";
import type { PartitionColumn } from "../engine/parquet-writer.ts";
import { PERIOD_IDS } from "../engine/types.ts";
import { PARTITION_INDEX } from "../sql/internal-names.ts";
import { formatIntegerList } from "../sql/quote.ts";
import type { Grain, Period } from "../time/period.ts";
import { buildPartitionValuesSql, getPartitionColumns } from "./batch-sql.ts";

/** Builds the `ds` and `hour` columns to store in the files of a batch. Returns none if no format requires them. */
export function buildPartitionColumns(
  publish: Config["publish"],
  grain: Grain,
  periods: readonly Period[],
): PartitionColumn[] {
  if (!filterTableFormats(publish).some((format) => getCapabilities(format).requiresPartitionColumns)) return [];
  const values = buildPartitionValuesSql(`(${formatIntegerList(periods)})[${PARTITION_INDEX} + 1]`);
  return getPartitionColumns(grain).map((column) => {
    const name = column.name === "ds" ? "ds" : "hour";
    return { ...column, fieldIds: String(PERIOD_IDS[name]), sql: values[name] };
  });
}

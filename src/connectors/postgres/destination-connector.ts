import type { ToPostgres } from "../../definition/destination-kinds/postgres.ts";
import { getVisibleColumns } from "../../graph/columns.ts";
import { toArray } from "../../util/collections.ts";
import { throwUsageError } from "../../util/errors.ts";
import { suggestName } from "../../util/format.ts";
import type { DestinationConnector } from "../destination.ts";
import { getDatabaseIdentity, quoteQualifiedName } from "./client.ts";

export const postgresDestination: DestinationConnector<ToPostgres> = {
  describe: ({ table }) => table,
  validate({ key }, table) {
    const columnNames = getVisibleColumns(table).map(({ name }) => name);
    for (const name of toArray(key))
      if (!columnNames.includes(name))
        throwUsageError(`there is no column "${name}" for its key. ${suggestName(name, columnNames)}`);
  },
  getConflictKey: ({ url, table }) => url() && `${getDatabaseIdentity(url())} ${quoteQualifiedName(table)}`,
  async open(options, table, context) {
    const { createPostgresWriter } = await import("./destination-writer.ts");
    return createPostgresWriter(context, table.tableKind, options);
  },
};

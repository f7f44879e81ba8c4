import type { PostgresInput } from "../../definition/source-inputs.ts";
import { FdeError } from "../../util/errors.ts";
import type { SourceConnector } from "../source.ts";
import { getDatabaseIdentity, withPostgres } from "./client.ts";
import { buildBeginPullSql, buildRelationSql, copyToParquet } from "./copy.ts";
import { pullByCursor } from "./cursor.ts";
import type { PostgresCursor } from "./stored-pull.ts";

/** The SQLSTATE is that of any missing privilege, and the message is translated, so this tests the server's routine. */
function explainRowSecurityError(error: unknown): never {
  if (!(error instanceof Error && "routine" in error && error.routine === "check_enable_rls")) throw error;
  throw new FdeError(
    "data",
    `row-level security may hide some of its rows (${error.message}). Give BYPASSRLS to the role, or to the owner of a view. To pull only the rows that the policies show, set allowRowSecurity: true.`,
  );
}

export const postgresSource: SourceConnector<PostgresInput, PostgresCursor> = {
  getIdentity: ({ url, table, query, cursor }) =>
    [getDatabaseIdentity(url()), table?.replace(/^public\./, ""), query, cursor].join(),
  pull: (input, { previousPulls }, context) =>
    withPostgres(input.url(), context.signal, async (client) => {
      await client.query(buildBeginPullSql(input));
      const result = input.cursor
        ? pullByCursor(context, client, input, previousPulls)
        : copyToParquet(context, client, buildRelationSql(input), "true", previousPulls.at(-1)?.stamp);
      return result.catch(explainRowSecurityError);
    }),
};

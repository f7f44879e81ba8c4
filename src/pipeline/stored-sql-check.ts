// Rejects definitions that would put a secret in a manifest and in `views.sql`. Redacting it would change the table.

import { listEncodings, listProjectInputs, listProjectSecrets } from "../definition/secrets/values.ts";
import { isView, type Table } from "../graph/types.ts";
import { DefinitionError, type Problem } from "../util/errors.ts";
import type { Definitions } from "./session.ts";

/** Returns the SQL of `table` that the lake stores: all of a view's, and any expression that names a column. */
function listStoredSql(table: Table): { sql: string; fix: string }[] {
  const unnamedColumns = table.columns.filter(({ name }) => name.includes("'"));
  const viewFix = "A view's SQL is stored in the lake. Remove materialize: false, so that only its rows are";
  return [
    ...(isView(table) ? [{ sql: [table.batchedSql, table.singlePartitionSql].join("\n"), fix: viewFix }] : []),
    ...unnamedColumns.map(({ name }) => ({ sql: name, fix: "It is part of a column's name. Name the column with AS" })),
  ];
}

/** Throws a `DefinitionError` for each table whose stored SQL has a secret that the project read while it loaded. */
export function checkStoredSql({ loaded: { code, trace }, graph }: Definitions): void {
  // Only code can read the environment.
  const storedSql = graph.tables
    .filter(({ file }) => !file.endsWith(".sql"))
    .flatMap((table) => listStoredSql(table).map((stored) => ({ table, ...stored })));
  if (storedSql.length === 0 || !code || !trace) return;
  // A value that the source also contains is no secret, and may be in the SQL by coincidence.
  const lowerCaseCode = code.toLowerCase();
  const secrets = listProjectSecrets(listProjectInputs(code, trace)).filter(
    ({ value }) => !lowerCaseCode.includes(value.toLowerCase()),
  );
  const problems = storedSql.flatMap(({ table, sql, fix }): Problem[] => {
    const lowerCaseSql = sql.toLowerCase();
    const secret = secrets.find(({ value }) =>
      listEncodings(value).some((text) => lowerCaseSql.includes(text.toLowerCase())),
    );
    if (!secret) return [];
    const message = `its SQL contains the value of ${secret.origin}. ${fix}. If the value is no secret, write it in the definition.`;
    return [{ file: table.file, table: table.name, message }];
  });
  if (problems.length > 0) throw new DefinitionError(problems);
}

// Resolves the tables that a test's `given` rows belong to.

import { withErrorContext } from "../compiler/analysis/expression.ts";
import type { TestOptions } from "../definition/models.ts";
import { findTable } from "../graph/aliases.ts";
import type { Graph, Table } from "../graph/types.ts";
import type { Services } from "../ingest/context.ts";
import { listInputNames } from "../planner/request.ts";
import { FIXTURE_ROW_INDEX } from "../sql/internal-names.ts";
import { buildIntegerLookupSql, buildKeyDescriptionSql, quoteIdentifier, quoteIdentifiers } from "../sql/quote.ts";
import { throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";
import { compileRepeatedHourRows } from "./repeated-hours.ts";
import { compileTestRows, type TestRows } from "./rows.ts";

type Rows = TestOptions["expect"];

const isRows = (value: unknown): value is Rows => Array.isArray(value);

export function resolveTestTable(graph: Graph, name: string): Table {
  const knownNames = graph.tables.flatMap((table) => (table.owner ? [] : table.name));
  return findTable(graph, name) ?? throwUsageError(`there is no table "${name}". ${suggestName(name, knownNames)}`);
}

/** Returns the tables that one entry of `given` populates, each with its rows. */
function resolveGivenEntry(graph: Graph, name: string, value: TestOptions["given"][string]): [Table, Rows][] {
  const table = resolveTestTable(graph, name);
  if (isRows(value)) return [[table, value]];
  const [changesTable, bootstrapTable] = ["_changes", "$bootstrap"].map((suffix) =>
    graph.tables.find(({ defined }) => defined.name === table.defined.name && defined.suffix === suffix),
  );
  if (!changesTable || changesTable === table)
    throwUsageError("only an incremental entity has changes. Give a list of rows.");
  const { changes: changeRows = [], bootstrap: bootstrapRows } = value;
  if (bootstrapRows && !bootstrapTable)
    throwUsageError("it is defined without a bootstrap. Give those rows as changes.");
  return [
    [changesTable, changeRows],
    ...(bootstrapTable && bootstrapRows ? [[bootstrapTable, bootstrapRows] as [Table, Rows]] : []),
  ];
}

/** Rejects duplicate keys. Readers assume that a key is unique, so they would produce rows that no real build could. */
async function checkUniqueKey(
  { engine }: Services<"engine">,
  { table: { key }, sql, periods }: TestRows,
): Promise<void> {
  if (key.length === 0) return;
  const periodSql = buildIntegerLookupSql(
    periods.map((period) => period ?? 0),
    FIXTURE_ROW_INDEX,
  );
  const [duplicate] = await engine.queryRows<{ key: string }>(
    `SELECT ${buildKeyDescriptionSql(key.map((name) => ({ name, sql: quoteIdentifier(name) })))} AS key FROM (${sql})
    WHERE ${key.map((name) => `${quoteIdentifier(name)} IS NOT NULL`).join(" AND ")} GROUP BY ${periodSql}, ${quoteIdentifiers(key)} HAVING count(*) > 1`,
  );
  if (duplicate)
    throwUsageError(
      `two rows of one partition have the key ${duplicate.key}. Remove one, or give them different dates.`,
    );
}

/** Returns the tables that a test builds or is given, in dependency order, and the rows of the given ones. */
export async function resolveTestTables(
  services: Services<"engine" | "timezone">,
  graph: Graph,
  target: Table,
  given: TestOptions["given"],
) {
  const givenRows = new Map<string, TestRows>();
  const changesByEntity = new Map<string, Rows>();
  for (const [name, value] of Object.entries(given)) {
    await withErrorContext(`given.${name}`, async () => {
      for (const [table, rows] of resolveGivenEntry(graph, name, value)) {
        if (table === target)
          throwUsageError("this is the table under test. Give rows for what it reads, from the first period on.");
        if (givenRows.has(table.name)) throwUsageError(`${table.name} is given twice. Keep one of them.`);
        const testRows = await compileTestRows(services, table, rows);
        await checkUniqueKey(services, testRows);
        givenRows.set(table.name, testRows);
        if (table.defined.suffix === "_changes") changesByEntity.set(table.defined.name, rows);
      }
    });
  }
  const requiredNames = new Set([target.name]);
  const tables: Table[] = [];
  for (const table of graph.tables.toReversed()) {
    if (!requiredNames.has(table.name)) continue;
    const testTable = table === target ? table : { ...table, assertions: undefined };
    tables.unshift(testTable);
    if (table.kind === "source" && table.owner && !givenRows.has(table.name)) {
      const testRows = table.holdsRepeatedHours
        ? await compileRepeatedHourRows(services, table, changesByEntity.get(table.defined.name) ?? [])
        : await compileTestRows(services, table, []);
      givenRows.set(table.name, testRows);
    }
    if (!givenRows.has(table.name)) for (const name of listInputNames(testTable)) requiredNames.add(name);
  }
  const unusedName = [...givenRows.keys()].find((name) => !requiredNames.has(name));
  if (unusedName)
    throwUsageError(
      `given: ${target.name} does not read ${unusedName}, or only through another given table. Remove it.`,
    );
  const missingNames = tables
    .filter(({ kind, name }) => kind === "source" && !givenRows.has(name))
    .map(({ name }) => name);
  if (missingNames.length > 0)
    throwUsageError(
      `given: it needs rows for ${missingNames.join(", ")}, or for tables derived from them. Use [] for no rows.`,
    );
  return { tables, givenRows };
}

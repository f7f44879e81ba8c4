// Describes a table's definition for display. Fields are copied one by one, so that no function or URL is exposed.

import type { Definitions } from "../../definition/loader/definitions.ts";
import type { Stage } from "../../definition/models.ts";
import type { Definition } from "../../definition/validate.ts";
import type { Column } from "../../engine/types.ts";
import { isPulled } from "../../graph/source-inputs.ts";
import type { Graph, Table } from "../../graph/types.ts";
import { assertDefined } from "../../util/errors.ts";

/** A stage or an assertion, with its options as they were written. */
export interface Clause {
  readonly kind: string;
  readonly subject: string;
  readonly options: readonly (readonly [name: string, value: string])[];
}

export interface TableDescription {
  readonly file: string;
  readonly columns: readonly (Column & { readonly isKey: boolean; readonly description?: string | undefined })[];
  /** The table's inputs, followed by its stages if it is a pipeline. */
  readonly stages: readonly Clause[];
  readonly sql?: string | undefined;
  /** The SQL that DuckDB runs, in which `__input0` is the first of `inputs`. */
  readonly compiled?: { readonly sql: string; readonly inputs: readonly string[] } | undefined;
  readonly assertions: readonly Clause[];
}

const formatValue = (value: unknown): string =>
  Array.isArray(value)
    ? value.map(formatValue).join(", ")
    : typeof value === "object" && value
      ? formatValue(Object.entries(value).map(([name, entryValue]) => `${name} = ${formatValue(entryValue)}`))
      : String(value);

function createClause(kind: string, subject: unknown, options: object = {}): Clause {
  const definedOptions = Object.entries(options).filter(
    ([, value]) => value !== undefined && typeof value !== "function",
  );
  return {
    kind,
    subject: formatValue(subject),
    options: definedOptions.map(([name, value]) => [name, formatValue(value)]),
  };
}

function describeStage(stage: Stage): Clause {
  if (stage.kind === "union") {
    const branchClauses = stage.stages.map(describeStage);
    const options = branchClauses.map(
      ({ kind, subject, options }) => [kind, subject || formatValue(Object.fromEntries(options))] as const,
    );
    return { ...createClause(stage.kind, stage.table), options };
  }
  if (stage.kind === "filter") return createClause(stage.kind, stage.condition);
  if (stage.kind === "unnest") return createClause(stage.kind, stage.column);
  if (stage.kind === "dedupe") return createClause(stage.kind, `by ${formatValue(stage.by)}`, { keep: stage.keep });
  if (stage.kind === "map") return createClause(stage.kind, stage.reads, stage.columns);
  if (stage.kind === "aggregate")
    return createClause(stage.kind, `by ${formatValue(stage.by) || "nothing"}`, stage.columns);
  const [columnList, columnMap] = Array.isArray(stage.columns) ? [stage.columns, {}] : [undefined, stage.columns];
  if (!("table" in stage)) return createClause(stage.kind, columnList ?? "", columnMap);
  const { options } = createClause("", "", { match: stage.match, columns: columnList });
  const joinClause = createClause(stage.kind, `${stage.table} on ${formatValue(stage.on)}`, columnMap);
  return { ...joinClause, options: [...options, ...joinClause.options] };
}

function describeStages(graph: Graph, table: Table, definition: Definition): Clause[] {
  if (definition.kind === "model") {
    const ranges = Object.entries(definition.ranges).map(([name, range]) => createClause("range", name, range));
    return "from" in definition
      ? [createClause("from", definition.from), ...ranges, ...definition.stages.map(describeStage)]
      : ranges;
  }
  const parts =
    table.kind === "source" ? [table] : graph.tables.filter((candidate) => candidate.defined.name === definition.name);
  const sourceInputs = parts.flatMap((part) =>
    part.kind === "source" && (part === table || !part.holdsRejects) ? part.sourceInputs : [],
  );
  const computedColumns =
    table.kind === "source" ? table.reads.flatMap(({ name, sql }) => (sql ? [[name, sql]] : [])) : [];
  return [
    ...sourceInputs.map((sourceInput) =>
      isPulled(sourceInput)
        ? createClause("pull", sourceInput.glob)
        : createClause("files", sourceInput.glob, sourceInput.options),
    ),
    ...(computedColumns.length > 0 ? [createClause("derive", "", Object.fromEntries(computedColumns))] : []),
  ];
}

function describeAssertions({ assertions }: Definition): Clause[] {
  if (!assertions) return [];
  const { notNull, unique, minRows, rows, sql } = assertions;
  return [
    ...(notNull.length > 0 ? [createClause("notNull", notNull)] : []),
    ...(unique.some(Array.isArray) ? unique : unique.length > 0 ? [unique] : []).map((key) =>
      createClause("unique", key),
    ),
    ...(minRows > 0 ? [createClause("minRows", minRows)] : []),
    ...Object.entries(rows).map(([name, condition]) => createClause("rows", name, { condition })),
    ...Object.entries(sql).map(([name, query]) => createClause("sql", name, { query })),
  ];
}

export function describeTable(graph: Graph, table: Table, { tables }: Definitions): TableDescription {
  const { definition } = assertDefined(
    tables.find((candidate) => candidate.definition.name === table.defined.name),
    "table definition",
  );
  const declaredColumns = new Map<string, unknown>(Object.entries(definition.columns ?? {}));
  return {
    file: table.file,
    columns: table.columns.map(({ name, type }) => ({
      name,
      type,
      isKey: table.key.includes(name),
      description: Object(declaredColumns.get(name)).description,
    })),
    stages: describeStages(graph, table, definition),
    sql: "sql" in definition ? definition.sql : undefined,
    compiled:
      table.kind === "model"
        ? {
            sql: assertDefined(table.singlePartitionSql ?? table.batchedSql, "model SQL"),
            inputs: table.inputs.map((input) => input.table),
          }
        : undefined,
    assertions: table.assertions ? describeAssertions(definition) : [],
  };
}

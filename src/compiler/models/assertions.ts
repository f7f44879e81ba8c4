// Compiles every assertion except `minRows` to a model that selects the violating rows.

import type { AssertionsDefinition } from "../../definition/fields.ts";
import type { Engine } from "../../engine/engine.ts";
import { findColumn } from "../../graph/columns.ts";
import { type Assertions, isView, type Table } from "../../graph/types.ts";
import { quoteIdentifier, quoteIdentifiers } from "../../sql/quote.ts";
import { trimSql } from "../../sql/tokenizer.ts";
import { toArray } from "../../util/collections.ts";
import { throwUsageError } from "../../util/errors.ts";
import { hashJson } from "../../util/hash.ts";
import { parseExpression, withErrorContext } from "../analysis/expression.ts";
import type { CompileContext } from "../context.ts";
import { compileModel, type ParsedModel, parseModel } from "./model.ts";

export interface ParsedAssertion {
  readonly name: string;
  readonly parsed: ParsedModel;
}

/** Returns the keys in `unique`: a list of columns is one key, and a list of lists is several. */
const listUniqueKeys = (unique: AssertionsDefinition["unique"]): string[][] =>
  unique.some(Array.isArray) ? unique.map((key) => toArray(key)) : unique.length > 0 ? [unique.flat()] : [];

export async function parseAssertions(
  engine: Engine,
  table: string,
  assertionsDefinition: AssertionsDefinition | undefined,
): Promise<ParsedAssertion[]> {
  if (!assertionsDefinition) return [];
  const fromClause = `FROM ${quoteIdentifier(table)}`;
  for (const [name, condition] of Object.entries(assertionsDefinition.rows))
    await withErrorContext(`assertions.rows.${name}`, () => parseExpression(engine, condition));
  const queries = [
    ...assertionsDefinition.notNull.map((column) => [
      `notNull (${column})`,
      `${fromClause} WHERE ${quoteIdentifier(column)} IS NULL`,
    ]),
    ...listUniqueKeys(assertionsDefinition.unique).map((key) => [
      `unique (${key.join(", ")})`,
      `SELECT ${quoteIdentifiers(key)}, count(*) AS "(times)" ${fromClause} GROUP BY ${quoteIdentifiers(key)} HAVING count(*) > 1`,
    ]),
    ...Object.entries(assertionsDefinition.rows).map(([name, condition]) => [
      `"${name}"`,
      `${fromClause} WHERE NOT (${trimSql(condition)})`,
    ]),
    ...Object.entries(assertionsDefinition.sql).map(([name, sql]) => [`"${name}"`, sql]),
  ];
  const assertions: ParsedAssertion[] = [];
  for (const [name = "", sql = ""] of queries) {
    const definition = { kind: "model", name: "$assertion", sql, tags: [], ranges: {}, materialize: true } as const;
    assertions.push({
      name,
      parsed: await withErrorContext(`the assertion ${name}`, () => parseModel(engine, definition)),
    });
  }
  return assertions;
}

export async function compileAssertions(
  table: Table,
  assertionsDefinition: AssertionsDefinition,
  parsed: readonly ParsedAssertion[],
  context: CompileContext,
): Promise<Assertions> {
  if (isView(table))
    throwUsageError(
      "a view stores nothing to check. Remove materialize: false, or move its assertions to a model that reads it.",
    );
  const columns = [...table.columns, { name: "ds" }, { name: "hour" }];
  for (const name of [...assertionsDefinition.notNull, ...assertionsDefinition.unique.flat()])
    findColumn(columns, name, " for its assertions");
  const checks = [];
  for (const { name, parsed: model } of parsed) {
    const eventNames = model.reads.filter((inputName) => context.getTable(inputName).tableKind === "event");
    const definition = {
      ...model.definition,
      grain: table.grain,
      ranges: Object.fromEntries(eventNames.map((inputName) => [inputName, {}])),
    };
    checks.push({
      name,
      query: await withErrorContext(`the assertion ${name}`, () => compileModel({ ...model, definition }, context)),
    });
  }
  return {
    definitionHash: hashJson([assertionsDefinition.minRows, checks.map(({ query }) => query.definitionHash).sort()]),
    minRows: assertionsDefinition.minRows,
    checks,
  };
}

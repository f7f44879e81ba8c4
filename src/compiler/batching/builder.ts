// Collects the relations of a batched query as a flat list of CTEs.

import { listDescendants, type Node, unparseQuery } from "../../engine/ast.ts";
import type { Engine } from "../../engine/engine.ts";
import { PERIOD_START, PERIODS_RELATION } from "../../sql/internal-names.ts";
import { fillParameters } from "../../sql/tokenizer.ts";
import { assertDefined } from "../../util/errors.ts";

/** The last column of every keyed relation: the start of the period that the row belongs to, as a TIMESTAMP. */
export const PERIOD_KEY = "__period";

/** A keyed relation with no other column, and one row for each period of the batch. */
export const BATCH_PERIODS = "__batch_periods";

/** Thrown where no rule shows that the batched form is equivalent. The query then runs one partition at a time. */
export class UnbatchableError extends Error {}

export function rejectBatching(construct: string): never {
  throw new UnbatchableError(construct);
}

export const createTableRef = (name: string, alias = ""): Node => ({
  type: "BASE_TABLE",
  alias,
  table_name: name,
  qualified_name: { path: [name] },
});

interface Relation {
  readonly name: string;
  readonly body: Node | string;
  readonly materialization: string;
}

/**
 * Each CTE is defined at the top level, where no outer column is visible. A correlated subquery that is moved here
 * therefore fails to bind, so a batched query that binds has only uncorrelated CTEs.
 */
export class BatchBuilder {
  readonly #relations: Relation[] = [];
  readonly #keyedNames = new Set([BATCH_PERIODS]);
  readonly #expressions: Record<string, string> = {};
  #nextId = 0;

  createName(prefix: string): string {
    return `${prefix}${this.#nextId++}`;
  }

  /** Defines a CTE whose rows are the same in every period. Returns its name. */
  defineInvariant(body: Node | string, materialization = "NOT MATERIALIZED"): string {
    const name = this.createName("__relation");
    this.#relations.push({ name, body, materialization });
    return name;
  }

  /** Defines a CTE whose last column is the period key. Returns its name. */
  defineKeyed(body: Node | string, materialization?: string): string {
    const name = this.defineInvariant(body, materialization);
    this.#keyedNames.add(name);
    return name;
  }

  /** Returns a placeholder node for the expression `sql`. */
  createExpression(sql: string, alias = ""): Node {
    const identifier = this.createName("__expression");
    this.#expressions[identifier] = `(${sql})`;
    return { class: "PARAMETER", type: "VALUE_PARAMETER", alias, identifier };
  }

  /** Returns true if `node` has a parameter or reads a keyed relation. */
  dependsOnPeriod(node: Node): boolean {
    return listDescendants(node).some(
      (part) =>
        part.class === "PARAMETER" ||
        (part.type === "BASE_TABLE" && this.#keyedNames.has(assertDefined(part.table_name, "table_name"))),
    );
  }

  /** Returns the CTEs, separated by commas. */
  async renderRelations(engine: Engine): Promise<string> {
    const definitions = [
      `${BATCH_PERIODS} AS NOT MATERIALIZED (SELECT ${PERIOD_START} AS ${PERIOD_KEY} FROM ${PERIODS_RELATION})`,
    ];
    for (const { name, body, materialization } of this.#relations) {
      const sql = typeof body === "string" ? body : fillParameters(await unparseQuery(engine, body), this.#expressions);
      definitions.push(`${name} AS ${materialization} (${sql})`);
    }
    return definitions.join(",\n");
  }
}

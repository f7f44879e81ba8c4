// Names and validates the partition columns in a query's output.

import { listDescendants, type Node } from "../../engine/ast.ts";
import { isSameName } from "../../graph/columns.ts";
import type { Grain } from "../../time/period.ts";
import { throwUsageError } from "../../util/errors.ts";
import type { InputTable } from "./body.ts";

const findFirstSelect = (query: Node): Node =>
  query.select_list ? query : findFirstSelect(query.children?.[0] ?? query.left ?? { select_list: [] });

/** Gives a bare parameter such as `$ds` its name as an alias. DuckDB would name the column after the bound value. */
export function nameParameters(tree: Node): void {
  for (const item of listDescendants(tree).flatMap((node) => node.select_list ?? [])) {
    if (item.class === "PARAMETER") item.alias ||= String(item.identifier).toLowerCase();
  }
}

/** Throws a usage error if the output column `name` (`ds` or `hour`) has any other value than the period's. */
export function checkPartitionOutput(name: string, tree: Node, grain: Grain, inputs: readonly InputTable[]): void {
  const getSourceName = (item: Node): string => item.identifier ?? item.column_names?.at(-1) ?? "";
  const hasOutputName = (item: Node): boolean => isSameName(item.alias || getSourceName(item), name);
  const outputItems = findFirstSelect(tree).select_list?.filter(hasOutputName) ?? [];
  const isFinerThanGrain =
    name === "hour"
      ? grain !== "hour"
      : grain === "all" || (grain === "month" && inputs.every((input) => input.grain !== "month"));
  const isRedefined = listDescendants(tree).some((node) =>
    node.select_list?.some((item) => hasOutputName(item) && !isSameName(getSourceName(item), name)),
  );
  if (
    outputItems.length > 0 &&
    outputItems.every((item) => item.class === "PARAMETER" && isSameName(getSourceName(item), name))
  )
    return;
  if (isRedefined || (isFinerThanGrain && outputItems.length > 0)) {
    throwUsageError(
      `the output's "${name}" is always the period's. Give the column another name, as in AS by_${name}.`,
    );
  }
}

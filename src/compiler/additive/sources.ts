// Removes columns from an event or an entity. A column that the key, the time, the order or another column needs cannot
// be removed, because the result does not compile. Any other column decides no row, with two exceptions handled here.
import type { ColumnDefinition, EntityDefinition, EventDefinition } from "../../definition/sources.ts";
import { hasQuarantine } from "../sources/rejects.ts";
import { omitKeys, type Reducer } from "./reduction.ts";

const isComputed = (column: ColumnDefinition): boolean => typeof column !== "string" && column.sql !== undefined;

/** Tests whether every record has a valid value for the column, so that it cannot send a row to quarantine. */
const acceptsAnyValue = (column: ColumnDefinition): boolean =>
  typeof column !== "string" && column.optional === true && !column.sql && /^(varchar|text|string)$/i.test(column.type);

export function createSourceReducer(definition: EventDefinition | EntityDefinition): Reducer {
  const isIncremental = definition.kind === "entity" && definition.mode === "incremental";
  const flatChanges = isIncremental && !definition.changes.format ? definition.changes : undefined;
  const columns = Object.entries({ ...definition.columns, ...flatChanges?.columns });
  const sourceInputs = [...definition.source, ...((isIncremental && definition.bootstrap) || [])];
  const isPositional = sourceInputs.some(({ options }) => options && "header" in options && options.header === false);
  return {
    columnNames: columns.map(([name]) => name),
    async reduce(removed) {
      const added = columns.filter((_, index) => removed.has(index));
      if (sourceInputs.some(hasQuarantine) && !added.every(([, column]) => acceptsAnyValue(column))) return undefined;
      // In a file without a header, a field shifts the fields after it.
      const isFieldAdded = columns.flatMap(([, column], index) => (isComputed(column) ? [] : [removed.has(index)]));
      if (isPositional && isFieldAdded.some((isAdded, index) => isAdded && isFieldAdded[index + 1] === false))
        return undefined;
      const isAdded = (name: string): boolean => added.some(([addedName]) => addedName === name);
      const changes = flatChanges && { changes: { ...flatChanges, columns: omitKeys(flatChanges.columns, isAdded) } };
      const reduced = { ...definition, columns: omitKeys(definition.columns, isAdded), ...changes };
      return { definition: reduced, dependsOnReadColumns: false };
    },
  };
}

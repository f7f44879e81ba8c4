// Validates destinations before anything is exported. The result depends on the locations of the project and its lake,
// so it cannot be part of the cached graph.

import type { DestinationConnector, ValidationContext } from "../connectors/destination.ts";
import type { Destination } from "../definition/destinations.ts";
import { type Graph, isView, type Table } from "../graph/types.ts";
import { DefinitionError, hasErrorKind, type Problem, throwUsageError } from "../util/errors.ts";

export interface DestinationBinding {
  /** The name in the definition. `table` is the table that this name currently resolves to. */
  readonly name: string;
  readonly table: Table;
  readonly file: string;
  readonly destination: Destination;
  readonly connector: DestinationConnector<Destination>;
  /** The destination's label in messages. */
  readonly title: string;
}

export function validateBindings(
  projectDirectory: string,
  graph: Graph,
  lakeUrl: string,
  bindings: readonly DestinationBinding[],
): void {
  const context: ValidationContext = { projectDirectory, graph, lakeUrl };
  const namesByConflictKey = new Map<string | undefined, string>();
  const problems = bindings.flatMap(({ name, table, file, destination, connector, title }): Problem[] => {
    try {
      if (isView(table)) throwUsageError("a view has no partitions to send. Remove materialize: false.");
      connector.validate(destination, table, context);
      const conflictKey = connector.getConflictKey(destination, table, context);
      if (conflictKey && namesByConflictKey.has(conflictKey))
        throwUsageError(`"${namesByConflictKey.get(conflictKey)}" is already sent there. Choose another destination.`);
      namesByConflictKey.set(conflictKey, name);
      return [];
    } catch (error) {
      if (!hasErrorKind(error, "usage")) throw error;
      return [{ file, table: name, message: `${title}: ${error.message}` }];
    }
  });
  if (problems.length > 0) throw new DefinitionError(problems);
}

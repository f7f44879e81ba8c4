// A file under an active input that has the name of an archived file, and rows in the same periods, is either that
// file's correction or more rows. The active input's `onChange` decides, as for a file that changes in place. Pure.

import { parsePathPattern } from "../connectors/files/path-pattern.ts";
import { isPulled } from "../graph/source-inputs.ts";
import type { SourceTable } from "../graph/types.ts";
import type { Period } from "../time/period.ts";
import { groupBy } from "../util/collections.ts";
import { assertDefined } from "../util/errors.ts";
import { isArchived } from "./archived-inputs.ts";
import type { DatedDelivery, FileError } from "./deliveries.ts";
import type { FileProfile } from "./profile/types.ts";

interface SelectedDeliveries {
  readonly activeDeliveries: readonly DatedDelivery[];
  readonly profiles: ReadonlyMap<string, FileProfile>;
}

/** Lists the active deliveries of the file inputs, each with its path below its glob's base directory. */
function listFiles(table: SourceTable, inputs: readonly SelectedDeliveries[]) {
  return inputs.flatMap(({ activeDeliveries, profiles }, inputIndex) => {
    const input = assertDefined(table.sourceInputs[inputIndex], "source input");
    if (isPulled(input)) return [];
    const { base } = parsePathPattern(input.glob);
    return activeDeliveries.map((delivery) => ({ input, delivery, profiles, name: delivery.path.slice(base.length) }));
  });
}

function listPeriods({ delivery, profiles }: ReturnType<typeof listFiles>[number]): Period[] {
  const { periods } = assertDefined(profiles.get(delivery.hash), "profile");
  return periods.flatMap(([period, rowCount]) => (rowCount > 0 ? [period] : []));
}

/** Returns the archived deliveries that a changed file replaces, and an error for each that `onChange` leaves open. */
export function resolveMovedCorrections(table: SourceTable, inputs: readonly SelectedDeliveries[]) {
  const replacedDeliveries = new Set<DatedDelivery>();
  const problems: FileError[] = [];
  const files = table.mergeStrategy === "events" && table.sourceInputs.some(isArchived) ? listFiles(table, inputs) : [];
  const archivedByName = groupBy(
    files.filter(({ input }) => isArchived(input)),
    ({ name }) => name,
  );
  for (const file of files.filter(({ input }) => !isArchived(input) && input.options.onChange !== "append")) {
    for (const archived of archivedByName.get(file.name) ?? []) {
      const archivedPeriods = new Set(listPeriods(archived));
      const periods = listPeriods(file).filter((period) => archivedPeriods.has(period));
      if (periods.length === 0) continue;
      const { path } = archived.delivery;
      const message = `it has the name of the archived ${path}, and other rows for the same period. If it is a correction, run "fde retract ${path}" or set onChange: "replace". If both files count, rename it or set onChange: "append".`;
      if (file.input.options.onChange === "replace") replacedDeliveries.add(archived.delivery);
      else problems.push({ path: file.delivery.path, message, periods });
    }
  }
  return { replacedDeliveries, problems };
}

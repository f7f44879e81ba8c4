// Assigns field ids. An object's ids are derived from its field names, but a table format that matches columns by id
// must not use one id for two incompatible types. So a field whose type has changed gets an id that no object has.

import type { Field, Type } from "../../engine/type-tree.ts";
import { computeFieldId, PERIOD_IDS } from "../../engine/types.ts";
import { isSameName } from "../../graph/columns.ts";
import { canReadPrimitive, findFieldByName } from "./merge-schemas.ts";
import type { Format } from "./table-format.ts";
import type { AssignedId, PublishedState } from "./table-state.ts";

/** Returns true if a field of type `previous` may keep its id with type `next`. Only a struct may replace its fields. */
function isPromotion(format: Format, previous: Type, next: Type): boolean {
  if (typeof previous === "string" || typeof next === "string") return canReadPrimitive(format, previous, next);
  if (previous.kind !== next.kind) return false;
  return (
    previous.kind === "struct" ||
    previous.fields.every(({ name, type }) => {
      const nextField = findFieldByName(next.fields, name);
      return nextField && isPromotion(format, type, nextField.type);
    })
  );
}

export const getLastFieldId = (assignedIds: readonly AssignedId[] = []): number =>
  assignedIds.reduce((lastId, { id }) => Math.max(lastId, id), PERIOD_IDS.hour as number);

/**
 * Returns `fields` with an `id` on each one that cannot use the id of the objects, and `previousIds` updated with them.
 * A field takes its earliest id that allows its type, so that it returns to the objects' id after a rollback.
 */
function resolveFieldIds(format: Format, fields: readonly Field[], previousIds: readonly AssignedId[]) {
  const assignedIds = new Map(previousIds.map((assignedId) => [assignedId.id, assignedId]));
  const resolveField = ({ name, type }: Field, path: string, parentId: number | undefined): Field => {
    const objectId = computeFieldId(path);
    const candidates = [...assignedIds.values()].filter(
      (candidate) => candidate.parentId === parentId && isSameName(candidate.name, name),
    );
    const isObjectIdFree = !assignedIds.has(objectId) && (parentId ?? 0) <= PERIOD_IDS.hour;
    const id =
      candidates.find((candidate) => isPromotion(format, candidate.type, type))?.id ??
      (isObjectIdFree ? objectId : getLastFieldId([...assignedIds.values()]) + 1);
    assignedIds.set(id, { id, parentId, name, type });
    const resolvedType =
      typeof type === "string"
        ? type
        : { kind: type.kind, fields: type.fields.map((child) => resolveField(child, `${path}.${child.name}`, id)) };
    return { name, type: resolvedType, id: id === objectId ? undefined : id };
  };
  const resolvedFields = fields.map((field) => resolveField(field, field.name, undefined));
  return { fields: resolvedFields, assignedIds: [...assignedIds.values()] };
}

export function assignFieldIds(
  format: Format,
  fields: readonly Field[],
  previous: PublishedState | undefined,
): Pick<PublishedState, "fields" | "assignedIds"> {
  if (!format.matchesColumnsById) return { fields };
  // A state that release 0.1.0 wrote has no `assignedIds`.
  const previousIds = previous?.assignedIds ?? resolveFieldIds(format, previous?.fields ?? [], []).assignedIds;
  return resolveFieldIds(format, fields, previousIds);
}

// The destinations to which a table's committed partitions are exported.
import { getOwnProperty } from "../util/collections.ts";
import DESTINATION_METADATA from "./destination-kinds/index.ts";
import type { DestinationMetadata } from "./destination-kinds/metadata.ts";

type Registry = typeof DESTINATION_METADATA;

export type DestinationsByKind = { [Kind in keyof Registry]: ReturnType<Registry[Kind]["parseYaml"]> };
export type Destination = DestinationsByKind[keyof Registry];

/** Returns the metadata of `kind`, or undefined if no destination has that kind. */
export const findDestinationMetadata = (kind: unknown): DestinationMetadata<Destination> | undefined =>
  typeof kind === "string" ? getOwnProperty<DestinationMetadata<Destination>>(DESTINATION_METADATA, kind) : undefined;

export const listDestinationKinds = (): [kind: string, metadata: DestinationMetadata<Destination>][] =>
  Object.entries(DESTINATION_METADATA);

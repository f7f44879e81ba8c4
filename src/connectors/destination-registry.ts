import type { Destination, DestinationsByKind } from "../definition/destinations.ts";
import type { DestinationConnector } from "./destination.ts";

const DESTINATION_CONNECTORS: {
  readonly [Kind in keyof DestinationsByKind]: () => Promise<DestinationConnector<DestinationsByKind[Kind]>>;
} = {
  toFiles: async () => (await import("./files/destination-connector.ts")).filesDestination,
  toPostgres: async () => (await import("./postgres/destination-connector.ts")).postgresDestination,
};

/** Imports the connector for `destination`. Call it only with destinations of the same kind. */
export const loadDestinationConnector = (destination: Destination): Promise<DestinationConnector<Destination>> =>
  DESTINATION_CONNECTORS[destination.kind]();

import { sumBy } from "../../util/collections.ts";
import type { DeliveryServices, RowServices, Services } from "../context.ts";
import { withLocalDeliveries } from "../load/local-files.ts";
import { type ProfileServices, profileFiles } from "./profile.ts";
import type { Profiler } from "./types.ts";

export type ProfilerServices = DeliveryServices & RowServices & Services<"engines">;

/** Returns a profiler that reads deliveries in this process. */
export const createLocalProfiler = (
  services: ProfilerServices,
  { expectsBuild }: Pick<ProfileServices, "expectsBuild">,
): Profiler => ({
  concurrency: services.engines.concurrency,
  profileDeliveries(table, inputIndex, group, isAlone) {
    const byteCount = sumBy(group, (delivery) => delivery.bytes);
    const profileServices = { ...services, expectsBuild, engine: services.engines.selectForSize(byteCount, isAlone) };
    return withLocalDeliveries(services, group, (files) => profileFiles(profileServices, table, inputIndex, files));
  },
});

// Release 0.1.0 computed `rows()` bounds and `map` timestamps from Node's zone data. This is where that data (tzdata
// 2025c) differs from DuckDB's since 1970. The list is frozen, because definition hashes depend on it.
import { parsePeriod, type Span } from "./period.ts";

const CANADIAN_ZONES = [
  ...["Edmonton", "Inuvik", "Rainy_River", "Vancouver", "Winnipeg", "Yellowknife"].map((city) => `America/${city}`),
  ...["Central", "Mountain", "Pacific"].map((region) => `Canada/${region}`),
];

/** Each range of days has a margin of one day, and excludes `until`. */
const DISAGREEMENTS: readonly { zones: readonly string[]; from: string; until?: string }[] = [
  { zones: ["Africa/Casablanca", "Africa/El_Aaiun"], from: "2026-09-19" },
  { zones: CANADIAN_ZONES, from: "2026-10-31" },
  { zones: ["Europe/Chisinau", "Europe/Tiraspol"], from: "2022-03-26" },
  { zones: ["America/Bogota"], from: "1992-05-01", until: "1992-05-05" },
  { zones: ["Asia/Tehran", "Iran"], from: "1979-05-24", until: "1979-05-29" },
];

/** Whether release 0.1.0 used a wrong offset for `zone` at some time in `span`. */
export const hadWrongOffsets = (zone: string, span: Span): boolean =>
  DISAGREEMENTS.some(
    ({ zones, from, until }) =>
      zones.some((name) => name.toLowerCase() === zone.toLowerCase()) &&
      span.to > parsePeriod(from) &&
      (until === undefined || span.from < parsePeriod(until)),
  );

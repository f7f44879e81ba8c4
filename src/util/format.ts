/** Adds thousands separators. `Intl` takes longer to initialize than many commands take to plan. */
export const formatNumber = (count: number | string): string => String(count).replace(/\B(?=(\d{3})+$)/g, ",");

export const formatCount = (count: number, noun: string, pluralNoun = `${noun}s`): string =>
  `${formatNumber(count)} ${count === 1 ? noun : pluralNoun}`;

function computeEditDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (const [i, character] of [...a].entries()) {
    const nextRow = [i + 1];
    for (let j = 0; j < b.length; j++) {
      const [diagonal = 0, above = 0, left = 0] = [row[j], row[j + 1], nextRow[j]];
      nextRow.push(Math.min(diagonal + Number(character !== b[j]), above + 1, left + 1));
    }
    row = nextRow;
  }
  return row[b.length] ?? 0;
}

/** Returns a sentence that suggests the entry of `knownNames` nearest to `unknownName`, or else lists the entries. */
export function suggestName(unknownName: string, knownNames: readonly string[]): string {
  const lowerCaseInput = unknownName.toLowerCase();
  const [nearest] = knownNames
    .map((name) => ({
      name,
      lower: name.toLowerCase(),
      distance: computeEditDistance(lowerCaseInput, name.toLowerCase()),
    }))
    .filter(
      ({ lower: lowerCaseName, distance }) =>
        distance <= Math.max(2, lowerCaseInput.length / 3) || lowerCaseName.includes(lowerCaseInput),
    )
    .sort((a, b) => a.distance - b.distance);
  if (nearest) return `Did you mean "${nearest.name}"?`;
  if (knownNames.length === 0) return "There are none.";
  return `Choose from: ${knownNames.slice(0, 20).join(", ")}${knownNames.length > 20 ? ", ..." : "."}`;
}

/** Returns the number of bytes in a `size` such as `512MB` or `4GiB`. */
export function parseByteSize(size: string): number {
  const power = 2 + "MGT".indexOf(/[MGT]/i.exec(size)?.[0].toUpperCase() ?? "");
  return Number.parseFloat(size) * (/i/i.test(size) ? 1024 : 1000) ** power;
}

export function formatBytes(size: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return `${(size / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export function formatDuration(ms: number): string {
  if (ms < 60_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s`;
  const minutes = Math.round(ms / 60_000);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export const formatRange = ({ from, to }: { from?: string | undefined; to?: string | undefined }): string =>
  from === undefined || from === "all" ? "" : from === to ? from : `${from} to ${to}`;

/** Joins `items` as in "a, b or c". */
export const formatList = (items: readonly string[], conjunction: "and" | "or"): string =>
  items.length > 1 ? `${items.slice(0, -1).join(", ")} ${conjunction} ${items.at(-1)}` : items.join("");

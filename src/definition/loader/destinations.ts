import type { Destination } from "../destinations.ts";
import type { LoadedProject } from "./load.ts";
import { parseSqlFile } from "./sql-file.ts";

/** Lists every destination of a project with valid definitions. Parses only the SQL files that may declare one. */
export async function listDestinations({ tables, sqlFiles }: LoadedProject) {
  const candidateFiles = sqlFiles.filter(({ text }) => text.includes("destinations"));
  const models = await Promise.all(
    candidateFiles.map(async ({ file, text }) => ({ file, value: await parseSqlFile(file, text) })),
  );
  return [...tables, ...models].flatMap(({ file, value }) => {
    const { name, destinations = [] } = value as { name: string; destinations?: readonly Destination[] };
    return destinations.map((destination) => ({ name, file, destination }));
  });
}

import type { ToFiles } from "../../definition/destination-kinds/files.ts";
import { removeUrlCredentials } from "../../storage/registry.ts";
import { formatPeriod, type Grain, type Period } from "../../time/period.ts";
import type { DestinationConnector } from "../destination.ts";
import { createFileGuard, resolveRealDirectory } from "./file-guard.ts";
import { checkLayout, type FileLayout, getPartitionFilePath, parseFileLayout } from "./file-layout.ts";

const resolveFilePath = (projectDirectory: string, layout: FileLayout, grain: Grain, period: Period): string =>
  resolveRealDirectory(projectDirectory, layout.base) + getPartitionFilePath(layout, formatPeriod(grain, period));

export const filesDestination: DestinationConnector<ToFiles> = {
  describe: ({ path }) => removeUrlCredentials(path),
  validate(options, { grain, start }, { projectDirectory, graph, lakeUrl }) {
    const layout = parseFileLayout(options);
    checkLayout(layout, grain);
    const checkFilePath = createFileGuard(projectDirectory, graph, lakeUrl);
    checkFilePath(resolveFilePath(projectDirectory, layout, grain, start));
  },
  getConflictKey: (options, { grain }, { projectDirectory }) =>
    resolveFilePath(projectDirectory, parseFileLayout(options), grain, 0),
  async open(options, _table, context) {
    const { createFilesWriter } = await import("./destination-writer.ts");
    return createFilesWriter(context, options);
  },
};

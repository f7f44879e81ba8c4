// Previews a backfill with a dry run, and builds the equivalent command line.

import { executeRun } from "../../commands/backfill.ts";
import { redactSecrets } from "../../definition/secrets/redact.ts";
import type { BackfillOptions } from "../../pipeline/run-options.ts";
import type { Report } from "../../pipeline/run-report.ts";
import type { ProjectOptions, Session } from "../../pipeline/session.ts";

export interface Selection extends Pick<BackfillOptions, "from" | "to" | "force"> {
  readonly table: string;
}

export interface Preview extends Pick<Report, "tables" | "problems" | "notes"> {
  /** The shell command, to be run in the project directory. */
  readonly command: string;
}

const quoteShellWord = (word: string): string =>
  /^[\w./:+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;

export async function previewBackfill(
  session: Session,
  projectOptions: ProjectOptions,
  selection: Selection,
): Promise<Preview> {
  const { table, from, to, force } = selection;
  const options = { tables: [table], from, to, force, dryRun: true };
  const { tables, problems, notes } = await executeRun(
    session,
    { command: "backfill", allowsRestatement: true },
    options,
  );
  const now = projectOptions.now instanceof Date ? projectOptions.now.toISOString() : projectOptions.now;
  const flags = Object.entries({ from, to, lake: projectOptions.lake, branch: projectOptions.branch, now }).flatMap(
    ([name, value]) => (value === undefined ? [] : [`--${name}`, value]),
  );
  const command = ["fde", "backfill", table, ...flags, ...(force ? ["--force"] : [])].map(quoteShellWord).join(" ");
  return { command, ...redactSecrets({ tables, problems, notes }) };
}

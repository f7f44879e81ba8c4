// Prints the outcome of a command that builds or exports: its result on stdout, and its warnings and errors on stderr.

import type { ExportReport } from "../pipeline/destinations.ts";
import type { Report } from "../pipeline/run-report.ts";
import type { CommandContext } from "./command-context.ts";
import { formatProblems, formatReport } from "./format-report.ts";
import { escapeControlCharacters } from "./terminal.ts";

export function printExportResult<T extends ExportReport>(
  context: CommandContext,
  result: T,
  format: (result: T) => string[],
): boolean {
  context.printResult(result, format);
  context.printWarnings([
    ...result.notes.map((note) => escapeControlCharacters(note)),
    ...formatProblems(result.problems),
  ]);
  return result.ok;
}

export const printReport = (context: CommandContext, report: Report, ...closingLines: string[]): boolean =>
  printExportResult(context, report, () => [...formatReport(report, performance.now()), ...closingLines]);

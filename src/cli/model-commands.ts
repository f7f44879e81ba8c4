import { type Command, Option } from "commander";
import type { TestReport } from "../model-tests/run.ts";
import { formatCount } from "../util/format.ts";
import { addCommand, createAction } from "./command-context.ts";
import { GRAPH_FORMATS } from "./format-graph.ts";
import { applyStyle, escapeControlCharacters } from "./terminal.ts";

function formatTestReport({ tests }: TestReport): string[] {
  const failedCount = tests.filter(({ failure }) => failure).length;
  return [
    ...tests.flatMap(({ name, file, failure }) => [
      `${failure ? applyStyle("red", "FAIL") : applyStyle("green", "ok  ")} ${escapeControlCharacters(`${file}: ${name}`)}`,
      ...(failure?.split("\n").map((line) => `       ${escapeControlCharacters(line)}`) ?? []),
    ]),
    tests.length > 0
      ? `${formatCount(tests.length - failedCount, "test")} passed, ${failedCount} failed.`
      : "There are no tests. Export some from a file such as schemas/revenue.test.ts.",
  ];
}

export function addModelCommands(program: Command): void {
  addCommand(
    program,
    "graph [table[.column]]",
    "show what tables or a column are made from, and what reads them",
    "fde graph arr.customers --format mermaid",
  )
    .addOption(new Option("--format <format>", "how to print it").choices(Object.keys(GRAPH_FORMATS)).default("text"))
    .action(
      createAction(
        async (
          { project, printResult },
          subject: string | undefined,
          options: { format: keyof typeof GRAPH_FORMATS },
        ) => {
          printResult(await project.graph(subject), GRAPH_FORMATS[options.format]);
          return true;
        },
      ),
    );

  addCommand(program, "test [pattern]", "run the tests of models, without a lake", "fde test revenue").action(
    createAction(async ({ project, printResult }, pattern: string | undefined) => {
      const report = await project.test({ pattern });
      printResult(report, formatTestReport);
      return report.ok;
    }),
  );
}

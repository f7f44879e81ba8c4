// Converts the tables, tags and dates that a user passes into a planner `Request`.

import { requireTable } from "../graph/aliases.ts";
import type { Graph } from "../graph/types.ts";
import type { Request } from "../planner/request.ts";
import { parseSpan, type Span, UNBOUNDED_SPAN } from "../time/period.ts";
import { deduplicate } from "../util/collections.ts";
import { throwUsageError } from "../util/errors.ts";
import { suggestName } from "../util/format.ts";
import type { BackfillOptions } from "./run-options.ts";
import type { Session } from "./session.ts";

/** Returns the tables that match a name or a tag, with their hidden tables. With neither, returns every table. */
function selectTables(graph: Graph, { tables: requestedNames = [], tags = [] }: BackfillOptions): Set<string> {
  const { tables } = graph;
  const visibleTables = tables.filter(({ owner }) => !owner);
  const knownTags = deduplicate(visibleTables.flatMap((table) => table.tags));
  const names = requestedNames.map((name) => requireTable(graph, name).name);
  for (const tag of tags)
    if (!knownTags.includes(tag)) throwUsageError(`No table has the tag "${tag}". ${suggestName(tag, knownTags)}`);
  const selectsAll = names.length + tags.length === 0;
  const selectedTables = visibleTables.filter(
    (table) => selectsAll || names.includes(table.name) || table.tags.some((tag) => tags.includes(tag)),
  );
  const selectedNames = new Set(selectedTables.map(({ name }) => name));
  return new Set(tables.filter(({ name, owner = name }) => selectedNames.has(owner)).map(({ name }) => name));
}

export function parseRequestSpan({ from, to }: Pick<BackfillOptions, "from" | "to">): Span {
  const parseSpanOption = (option: string, text: string | undefined): Span =>
    text === undefined
      ? UNBOUNDED_SPAN
      : (parseSpan(text) ?? throwUsageError(`--${option} must be a date such as 2022-12-01, but is "${text}".`));
  const span = { from: parseSpanOption("from", from).from, to: parseSpanOption("to", to).to };
  return span.from < span.to ? span : throwUsageError(`--from ${from} is after --to ${to}.`);
}

export function buildRequest({ graph, now }: Session, options: BackfillOptions, allowsRestatement: boolean): Request {
  const { force = false, allowEmpty = false, allowRemoval = false } = options;
  return {
    tables: selectTables(graph, options),
    span: parseRequestSpan(options),
    allowsRestatement,
    allowsRemoval: allowRemoval,
    force,
    allowEmpty,
    now,
  };
}

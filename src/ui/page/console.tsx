import { useState } from "preact/hooks";
import { formatCount, formatNumber } from "../../util/format.ts";
import type { TableSummary } from "../backend/overview.ts";
import { Await, MutedText } from "./components/common.tsx";
import { Rows } from "./components/rows.tsx";
import { useApiResponse, useStatus } from "./live.ts";
import { buildHref, createSubmitHandler, type Route } from "./route.ts";

export function ConsoleView({ options: { q: sql }, tables }: Route & { tables: readonly TableSummary[] }) {
  const { limits } = useStatus();
  // A query runs again only when it is resubmitted, not after each commit.
  const [runCount, setRunCount] = useState(0);
  const result = useApiResponse("query", sql ? { sql } : undefined, runCount);
  const handleSubmit = createSubmitHandler((fields) => {
    if (fields.q === sql) setRunCount(runCount + 1);
    return buildHref("sql", "", fields);
  });
  const runOnEnter = (event: KeyboardEvent & { currentTarget: HTMLTextAreaElement }): void => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.currentTarget.form?.requestSubmit();
  };
  const [editor, setEditor] = useState({ submittedSql: sql, text: sql });
  return (
    <div class="page console">
      <h1>SQL</h1>
      <form onSubmit={handleSubmit}>
        <textarea
          name="q"
          aria-label="Query"
          placeholder={`FROM ${tables.at(-1)?.name ?? "orders"}_latest`}
          spellcheck={false}
          value={(editor.submittedSql === sql ? editor.text : sql) ?? ""}
          onInput={(event) => setEditor({ submittedSql: sql, text: event.currentTarget.value })}
          onKeyDown={runOnEnter}
        />
        <div class="row">
          <button type="submit" class="button primary">
            Run
          </button>
          <span class="muted">Ctrl+Enter · every table has the views name and name_latest</span>
          <span class="muted end">
            Read-only · at most {formatNumber(limits.rows)} rows, {limits.seconds} s and{" "}
            {formatNumber(limits.megabytes)} MB
          </span>
        </div>
      </form>
      {sql && (
        <Await request={result}>
          {(resultTable) => (
            <>
              <Rows resultTable={resultTable} />
              <MutedText>
                {resultTable.isTruncated
                  ? `The first ${formatCount(resultTable.rows.length, "row")}. "fde query" gives them all.`
                  : formatCount(resultTable.rows.length, "row")}
              </MutedText>
            </>
          )}
        </Await>
      )}
    </div>
  );
}

import { formatBytes, formatCount } from "../../../util/format.ts";
import type { ApiResponse } from "../../api.ts";
import { ErrorMessage, LinkTabs } from "../components/common.tsx";
import { buildHref, type Route } from "../route.ts";
import { Definition } from "./definition.tsx";
import { Partition } from "./partition.tsx";
import { Partitions } from "./partitions.tsx";
import { buildPreviewHref, Preview } from "./preview.tsx";

export function TableView({ subject, options, tables }: Route & ApiResponse<"overview">) {
  const table = tables.find(({ name }) => name === subject) ?? tables.find(({ aliases }) => aliases.includes(subject));
  if (!table) return <ErrorMessage>There is no table "{subject}". Choose one from the list.</ErrorMessage>;
  const { name, kind, grain, rows, early, aliases, tags, description, problems, alerts } = table;
  const { tab, at, preview, shade } = options;
  const summaryParts = [
    kind,
    grain === "all" ? "one partition" : `by ${grain}`,
    ...(table.isView ? [] : [formatCount(rows, "row"), formatBytes(table.bytes)]),
    ...(early > 0 ? [`${formatCount(early, "row")} before its start`] : []),
    ...aliases.map((alias) => `promoted as ${alias}`),
  ];
  const tabs = { Partitions: buildHref("tables", name), Definition: buildHref("tables", name, { tab: "definition" }) };
  const closeHref = buildHref("tables", name, { shade });
  return (
    <div class="split">
      <div class="page">
        <header class="row">
          <h1>{name}</h1>
          <span class="muted">{summaryParts.join(" · ")}</span>
          {tags.map((tag) => (
            <span key={tag} class="tag">
              {tag}
            </span>
          ))}
        </header>
        {description && <p>{description}</p>}
        <div class="row ruled">
          <LinkTabs kind="tabs" selected={tab ? "Definition" : "Partitions"} hrefs={tabs} />
          <span class="row end">
            <a href={buildHref("graph", name)}>Graph</a>
            {!table.isView && <a href={buildHref("compare", "", { b: name })}>Compare</a>}
            <a href={buildHref("sql", "", { q: `FROM "${name}_latest"` })}>Query</a>
            <a href={buildPreviewHref(table, shade)}>Backfill…</a>
          </span>
        </div>
        {!tab && problems.map((problem) => <ErrorMessage key={problem}>{problem}</ErrorMessage>)}
        {!tab &&
          alerts.map((alert) => (
            <p key={alert} class="notice">
              {alert.replace(/^it/, "It")}
            </p>
          ))}
        {tab ? <Definition table={name} /> : <Partitions table={table} options={options} />}
      </div>
      {at && (
        <Partition table={name} partition={at} close={closeHref} preview={buildPreviewHref(table, shade, at, at)} />
      )}
      {preview && <Preview table={name} options={options} close={closeHref} />}
    </div>
  );
}

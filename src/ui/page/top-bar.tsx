import { sumBy } from "../../util/collections.ts";
import { formatCount } from "../../util/format.ts";
import type { ApiResponse } from "../api.ts";
import { LinkTabs } from "./components/common.tsx";
import { Badge } from "./components/states.tsx";
import { formatTime } from "./format.ts";
import { buildHref, type Route } from "./route.ts";
import type { Scheme } from "./theme.ts";

const VIEW_TITLES = new Map(Object.entries({ graph: "Graph", runs: "Runs", compare: "Compare", sql: "SQL" }));
const VIEW_HREFS = Object.fromEntries([...VIEW_TITLES].map(([view, name]) => [name, buildHref(view)]));

function ProjectStatus({ problems, activity, branch, commit }: ApiResponse<"status">) {
  const builtCount = sumBy(activity?.tables ?? [], (table) => table.built);
  return (
    <>
      {problems.length > 0 && (
        <a href={buildHref("graph")}>
          <Badge state="failed">{`${formatCount(problems.length, "error")} in the definitions`}</Badge>
        </a>
      )}
      {activity && (
        <a class="running" href={buildHref("runs")}>
          A run is in progress: {formatCount(builtCount, "partition")} built
        </a>
      )}
      <span class="muted">
        {commit
          ? `${branch} · commit ${commit.seq} · ${formatTime(commit.time)}`
          : problems.length === 0 && "Nothing is built yet"}
      </span>
    </>
  );
}

export function TopBar(props: {
  route: Route;
  status: ApiResponse<"status"> | undefined;
  scheme: Scheme;
  onToggleScheme: () => void;
}) {
  const { route, status, scheme, onToggleScheme } = props;
  const toggleLabel = `Switch to the ${scheme === "dark" ? "light" : "dark"} theme`;
  return (
    <header class="top">
      <a class="brand" href={buildHref("graph")}>
        <img src="icon.svg" alt="" width="16" height="16" />
        <b>fde</b>
        <span>{status?.project}</span>
      </a>
      <LinkTabs kind="tabs" selected={VIEW_TITLES.get(route.view) ?? ""} hrefs={VIEW_HREFS} />
      <div class="project-status">{status && <ProjectStatus {...status} />}</div>
      <button type="button" class="button plain" onClick={onToggleScheme} aria-label={toggleLabel} title={toggleLabel}>
        <svg viewBox="0 0 16 16" width="14" height="14" aria-hidden="true">
          <circle cx="8" cy="8" r="6.5" fill="none" stroke="currentColor" stroke-width="1.5" />
          <path d="M8 1.5a6.5 6.5 0 0 1 0 13z" fill="currentColor" />
        </svg>
      </button>
    </header>
  );
}

import { useState } from "preact/hooks";
import type { TableSummary } from "../backend/overview.ts";
import { StateIcon } from "./components/states.tsx";
import { buildHref, type Route } from "./route.ts";

const { compare } = new Intl.Collator("en", { numeric: true });

export function Sidebar({ route, tables }: { route: Route; tables: readonly TableSummary[] }) {
  const [filter, setFilter] = useState("");
  const matchesFilter = ({ name, aliases, tags, state }: TableSummary): boolean =>
    [name, state, ...aliases, ...tags].some((word) => word.toLowerCase().includes(filter.trim().toLowerCase()));
  const visibleTables = tables.filter(matchesFilter).sort((a, b) => compare(a.name, b.name));
  return (
    <nav class="sidebar" aria-label="Tables">
      <input
        type="search"
        placeholder="Name, tag or state"
        aria-label="Filter tables by name, tag or state"
        onInput={(event) => setFilter(event.currentTarget.value)}
      />
      <div>
        {visibleTables.map(({ name, state, grain }) => (
          <a key={name} href={buildHref("tables", name)} aria-current={name === route.subject && "page"} title={name}>
            <StateIcon state={state} />
            <span>{name}</span>
            <small>{grain}</small>
          </a>
        ))}
      </div>
    </nav>
  );
}

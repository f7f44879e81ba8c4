import { formatCount, formatNumber } from "../../../util/format.ts";
import type { ApiResponse } from "../../api.ts";
import type { TableSummary } from "../../backend/overview.ts";
import { StateIcon } from "../components/states.tsx";
import { buildHref } from "../route.ts";

interface Props {
  readonly table: TableSummary;
  readonly box: ApiResponse<"layout">["boxes"][number];
  readonly highlight: "selected" | "highlighted" | "dim" | "";
  /** Replaces the state caption with the table's part in a column's lineage. */
  readonly note: string | undefined;
}

const truncateText = (text: string, maxLength: number): string =>
  text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;

function formatStateCaption({ state, counts, problems, kind }: TableSummary): string {
  const count = counts[state];
  if (count) return `${kind} · ${formatNumber(count)} ${state}`;
  return `${kind} · ${problems.length > 0 ? formatCount(problems.length, "bad file") : state}`;
}

export function Node({ table, box: { x, y, width, height }, highlight, note }: Props) {
  const { name, state } = table;
  const caption = note ?? formatStateCaption(table);
  return (
    <a
      class={`node ${state} ${highlight}`}
      href={buildHref("graph", name)}
      aria-label={`${name}: ${caption}`}
      style={{ translate: `${x}px ${y}px` }}
    >
      <title>{note ? `${name}: ${note}` : name}</title>
      <rect width={width} height={height} rx="7" />
      <StateIcon state={state} x={11} y={11} />
      <text x="30" y="21.5">
        {truncateText(name, 19)}
      </text>
      <text x="30" y="38" class={note ? "note" : "muted"}>
        {truncateText(caption, note ? 20 : 26)}
      </text>
    </a>
  );
}

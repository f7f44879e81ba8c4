// The run information that is passed to a project's hooks.

export interface RunStart {
  /** The command as it appears in the log: `run`, `backfill`, `schedule`, `promote arr_v2`. */
  readonly command: string;
  readonly lake: string;
  readonly branch: string;
  /** The start time by the system clock. */
  readonly startedAt: string;
}

export interface TableRun {
  readonly computed: number;
  readonly reused: number;
  /** The total over the partitions that were computed or reused. */
  readonly rows: number;
  readonly bytes: number;
  /** Tables are built concurrently, so their durations do not add up to the run's. */
  readonly seconds: number;
  readonly errors: readonly string[];
}

/** Reports expected data that has not been delivered. */
export interface Alert {
  readonly table: string;
  /** A missed capture cannot be recovered, so it becomes `lapsed` once it is too old to report. */
  readonly kind: "late" | "missed" | "lapsed";
  readonly from: string;
  readonly to: string;
  readonly count: number;
  readonly message: string;
}

export interface RunRecord extends RunStart {
  readonly seconds: number;
  readonly ok: boolean;
  readonly commit: number | null;
  /** The tables that had a partition built or an error. */
  readonly tables: Readonly<Record<string, TableRun>>;
  /** The error that aborted the whole run. */
  readonly error?: string | undefined;
  readonly alerts: readonly Alert[];
  readonly notes: readonly string[];
}

/** `signal` is aborted when fde stops waiting for the hook. */
export type Hook<Run> = (run: Run, context: { readonly signal: AbortSignal }) => unknown;

export const listRunErrors = ({ error, tables }: Pick<RunRecord, "error" | "tables">): string[] => [
  ...(error ? [error] : []),
  ...Object.entries(tables).flatMap(([name, { errors }]) => errors.map((message) => `${name}: ${message}`)),
];

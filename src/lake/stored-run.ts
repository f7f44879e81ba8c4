// A run record as it is stored under `_fde/runs/`.
// The keys are frozen: other releases read them, and the public `RunRecord` has the same keys. Never rename one.

export interface StoredTableRun {
  readonly computed: number;
  readonly reused: number;
  readonly rows: number;
  readonly bytes: number;
  readonly seconds: number;
  readonly errors: readonly string[];
}

export interface StoredAlert {
  readonly table: string;
  readonly kind: "late" | "missed" | "lapsed";
  readonly from: string;
  readonly to: string;
  readonly count: number;
  readonly message: string;
}

export interface StoredRunRecord {
  readonly command: string;
  readonly lake: string;
  readonly branch: string;
  readonly startedAt: string;
  readonly seconds: number;
  readonly ok: boolean;
  readonly commit: number | null;
  readonly tables: Readonly<Record<string, StoredTableRun>>;
  readonly error?: string | undefined;
  readonly alerts: readonly StoredAlert[];
  readonly notes: readonly string[];
}

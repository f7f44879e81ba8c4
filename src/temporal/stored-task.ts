// What a coordinator and a worker exchange, apart from the payloads of tasks and replies.
// The keys are frozen: a worker of another release must be able to read a `TaskRef` and reject it. Never rename one.
// Payloads have no frozen keys: a worker reads one only if `code` shows the same release and compiled project.

import type { ErrorCode } from "../util/errors.ts";

export interface TaskRef {
  /** Tasks of one run share a worker's engine. */
  readonly run: string;
  readonly lake: string;
  /** The key of the task. */
  readonly task: string;
  /** The hash of the project under these aliases. */
  readonly code: string;
  readonly aliases: Readonly<Record<string, string>>;
}

/** A `data` error is returned as a reply, so Temporal neither retries it nor records its message. */
export type Reply<T = unknown> =
  { readonly value: T } | { readonly fault: string; readonly code?: ErrorCode | undefined };

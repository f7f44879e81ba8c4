/**
 * The kind of an error: `usage` is an invalid call or definition, `data` an invalid delivery or failing SQL, and
 * `system` a failure of the machine or the store. Only `system` errors are retryable by default.
 */
export type Fault = "usage" | "data" | "system";

const ERROR_CODES = ["OBJECT_NOT_FOUND", "PERMISSION_DENIED", "OUT_OF_MEMORY", "TABLE_NOT_FOUND"] as const;

/** Identifies a cause that callers handle, so that none of them depends on the wording of a message. */
export type ErrorCode = (typeof ERROR_CODES)[number];

/** Returns `value` if it is an `ErrorCode`, as after it has crossed a process boundary as text. */
export const parseErrorCode = (value: unknown): ErrorCode | undefined => ERROR_CODES.find((code) => code === value);

/** Returns the code of an `FdeError`, or the equivalent for a failed system call. */
export function getErrorCode(error: unknown): ErrorCode | undefined {
  if (error instanceof FdeError) return error.code;
  if (hasCode(error, "ENOENT")) return "OBJECT_NOT_FOUND";
  return hasCode(error, "EACCES", "EPERM") ? "PERMISSION_DENIED" : undefined;
}

/** An error whose message is shown to the user verbatim, without a stack trace. */
export class FdeError extends Error {
  override readonly name: string = "FdeError";
  readonly fault: Fault;
  /** Whether the error is transient. An unreachable database fails only its own tables, but is worth retrying. */
  readonly isPassing: boolean;
  /** Defaults to the code of `cause`. */
  readonly code: ErrorCode | undefined;

  constructor(
    fault: Fault,
    message: string,
    options?: ErrorOptions & { isPassing?: boolean; code?: ErrorCode | undefined },
  ) {
    super(message, options);
    this.fault = fault;
    this.isPassing = options?.isPassing ?? fault === "system";
    this.code = options?.code ?? getErrorCode(options?.cause);
  }
}

/** One error in a project's definitions. */
export interface Problem {
  readonly file: string;
  readonly table?: string;
  readonly message: string;
}

/** Reports all errors in a project's definitions together. */
export class DefinitionError extends FdeError {
  override readonly name = "DefinitionError";
  readonly problems: readonly Problem[];

  constructor(problems: readonly Problem[]) {
    const lines = problems.map(({ file, table, message }) => `${file}: ${table ? `${table}: ` : ""}${message}`);
    super("usage", lines.join("\n"));
    this.problems = problems;
  }
}

export function throwUsageError(message: string): never {
  throw new FdeError("usage", message);
}

export const getErrorMessage = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export const hasErrorKind = (error: unknown, ...kinds: Fault[]): error is FdeError =>
  error instanceof FdeError && kinds.includes(error.fault);

export const hasCode = (error: unknown, ...codes: string[]): boolean =>
  error instanceof Error && "code" in error && codes.includes(String(error.code));

/** Returns true if `error` is Node's error for a failed system call. */
export const isSyscallError = (error: unknown): error is Error => error instanceof Error && "syscall" in error;

/** Returns `value`, which the calling code guarantees to exist. `name` identifies it in the internal error. */
export function assertDefined<T>(value: T | undefined | null, name: string): T {
  if (value === undefined || value === null) throw new Error(`Internal error: ${name} is ${value}.`);
  return value;
}

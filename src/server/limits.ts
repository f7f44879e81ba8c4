export interface ServerLimits {
  /** The time that a statement may compute. Time spent waiting for the client to read does not count. */
  readonly querySeconds: number;
  /** The resident memory of the process that runs a statement. */
  readonly queryMegabytes: number;
  /** The time that a client may leave a transaction open, or a result unread, without any progress. */
  readonly idleSeconds: number;
  readonly maxConnections: number;
  /** The number of processes that run statements. */
  readonly maxQueries: number;
}

export const DEFAULT_LIMITS: ServerLimits = {
  querySeconds: 60,
  queryMegabytes: 1000,
  idleSeconds: 300,
  maxConnections: 100,
  maxQueries: 16,
};

export const MAX_MESSAGE_BYTES = 1 << 20;

/** Sockets beyond --max-connections, so that a full server can still receive cancel requests and explain a refusal. */
export const EXTRA_SOCKET_COUNT = 100;

/** The time from accepting a connection to the end of its authentication. */
export const LOGIN_TIMEOUT_MS = 10_000;

/** Converts `seconds` to a timer's delay. Node would run a timer of more than 2^31 - 1 ms at once. */
export const toTimerDelay = (seconds: number): number => Math.min(seconds * 1000, 2 ** 31 - 1);

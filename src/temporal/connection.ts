// The coordinator's connection. While the SDK retries a call it ignores both deadlines and abort signals, so an
// unresponsive server would block a run for minutes.
import { setTimeout as sleep } from "node:timers/promises";
import { Connection, defaultGrpcRetryOptions, makeGrpcRetryInterceptor } from "@temporalio/client";
import { buildConnectionOptions, type Settings } from "./settings.ts";

export function withAbortSignal<T>(signal: AbortSignal, call: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const onAbort = (): void => reject(signal.reason);
    if (signal.aborted) onAbort();
    signal.addEventListener("abort", onAbort);
    call.then(resolve, reject).finally(() => signal.removeEventListener("abort", onAbort));
  });
}

export function withTimeout<T>(timeoutMs: number, call: Promise<T>): Promise<T> {
  const timeoutController = new AbortController();
  const timer = setTimeout(
    () => timeoutController.abort(new Error(`it did not respond within ${timeoutMs / 1000} s`)),
    timeoutMs,
  ).unref();
  return withAbortSignal(timeoutController.signal, call).finally(() => clearTimeout(timer));
}

/**
 * The SDK retries a call after a transient error. On this connection it does so only if `canRetry` allows the attempt.
 */
export function openConnection(settings: Settings, canRetry: (attempt: number) => boolean) {
  const { retryableDecider, delayFunction } = defaultGrpcRetryOptions();
  let pendingRetries: Promise<unknown> | undefined;
  const retryInterceptor = makeGrpcRetryInterceptor({
    retryableDecider: (attempt, status) => canRetry(attempt) && retryableDecider(attempt, status),
    delayFunction(attempt, status) {
      const delayMs = delayFunction(attempt, status);
      pendingRetries = Promise.all([pendingRetries, sleep(delayMs + 50)]).then(() => undefined);
      return delayMs;
    },
  });
  const connection = Connection.lazy({ ...buildConnectionOptions(settings), interceptors: [retryInterceptor] });
  return {
    connection,
    /** Call only once `canRetry` returns false. A retry on a closed connection would throw an uncatchable error. */
    close: (): Promise<void> => Promise.resolve(pendingRetries).then(() => connection.close()),
  };
}

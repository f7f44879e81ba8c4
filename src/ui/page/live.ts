// Hooks that fetch API responses and refresh them when the project changes.
import { createContext } from "preact";
import { useContext, useLayoutEffect, useState } from "preact/hooks";
import { assertDefined, getErrorMessage } from "../../util/errors.ts";
import type { ApiMethod, ApiRequest, ApiResponse } from "../api.ts";
import { callApi } from "./client.ts";

export interface RequestState<T> {
  readonly value?: T | undefined;
  readonly error?: string | undefined;
}

const POLL_INTERVAL_MS = 1000;

export const StatusContext = createContext<ApiResponse<"status"> | undefined>(undefined);

export const useStatus = (): ApiResponse<"status"> => assertDefined(useContext(StatusContext), "status context");

/** Polls the project's status while the page is visible. A failed request keeps the last value. */
export function usePolledStatus(): RequestState<ApiResponse<"status">> {
  const [state, setState] = useState<RequestState<ApiResponse<"status">>>({});
  useLayoutEffect(() => {
    const abortController = new AbortController();
    let outageCount = 0;
    const pollStatus = async (): Promise<void> => {
      const next = await callApi("status", {}, abortController.signal).then(
        (value) => {
          // Change the fingerprints after an outage, so that requests that failed during it are retried.
          const fingerprints = {
            tables: value.fingerprints.tables + outageCount,
            history: value.fingerprints.history + outageCount,
          };
          return { value: { ...value, fingerprints }, error: undefined };
        },
        (error) => {
          outageCount++;
          return { error: getErrorMessage(error) };
        },
      );
      setState((last) => (JSON.stringify({ ...last, ...next }) === JSON.stringify(last) ? last : { ...last, ...next }));
      // requestAnimationFrame does not fire while the page is hidden, which pauses polling.
      if (!abortController.signal.aborted) setTimeout(() => requestAnimationFrame(pollStatus), POLL_INTERVAL_MS);
    };
    void pollStatus();
    return () => abortController.abort();
  }, []);
  return state;
}

/**
 * Fetches the response to `request`, unless that is undefined. It is fetched again when `refreshKey` changes, by default
 * whenever the plan may have changed. The previous response is returned until the new one arrives.
 */
export function useApiResponse<V extends ApiMethod>(
  method: V,
  request: ApiRequest<V> | undefined,
  refreshKey?: unknown,
): RequestState<ApiResponse<V>> {
  const { fingerprints } = useStatus();
  const requestKey = JSON.stringify(request);
  const [state, setState] = useState<RequestState<ApiResponse<V>> & { requestKey?: string }>({});
  useLayoutEffect(() => {
    if (!request) return;
    const abortController = new AbortController();
    const applyResult = (result: RequestState<ApiResponse<V>>) =>
      abortController.signal.aborted || setState({ ...result, requestKey });
    callApi(method, request, abortController.signal).then(
      (value) => applyResult({ value }),
      (error) => applyResult({ error: getErrorMessage(error) }),
    );
    return () => abortController.abort();
  }, [method, requestKey, refreshKey ?? fingerprints.tables]);
  return request && state.requestKey === requestKey ? state : {};
}

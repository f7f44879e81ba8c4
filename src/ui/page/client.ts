import type { ApiMethod, ApiRequest, ApiResponse } from "../api.ts";

/** Returns the access token. A token in the URL fragment is first moved to localStorage, which only this origin can read. */
function loadToken(): string | null {
  const [, urlToken] = /^#token=(.+)/.exec(location.hash) ?? [];
  if (urlToken) {
    localStorage.setItem("token", urlToken);
    location.replace("#/");
  }
  return localStorage.getItem("token");
}

export async function callApi<V extends ApiMethod>(
  method: V,
  request: ApiRequest<V>,
  signal: AbortSignal,
): Promise<ApiResponse<V>> {
  const headers = { "content-type": "application/json", authorization: `Bearer ${loadToken()}` };
  const response = await fetch(`api/${method}`, {
    method: "POST",
    headers,
    body: JSON.stringify(request),
    signal,
  }).catch(() => Promise.reject(new Error("fde ui does not respond. If it was stopped, start it again.")));
  const body = await response.json();
  if (!response.ok) throw new Error(body.error);
  return body;
}

// The main module of the server's sandbox processes. Each imports only its own engine.
import { fileURLToPath } from "node:url";
import { loadDuckDB } from "../../engine/engine.ts";
import { serveSandboxRequests } from "../../query/sandbox-process.ts";
import { createLazy } from "../../util/concurrency.ts";

export const ENTRY_PATH = fileURLToPath(import.meta.url);

const loadHandler = createLazy(async (): Promise<(request: never) => Promise<unknown>> => {
  if (process.argv[3] === "catalog") return (await import("./catalog/worker.ts")).createCatalogHandler();
  await loadDuckDB();
  return (await import("./lake/worker.ts")).createLakeHandler();
});

if (process.argv[1] === ENTRY_PATH) serveSandboxRequests(async (request: never) => (await loadHandler())(request));

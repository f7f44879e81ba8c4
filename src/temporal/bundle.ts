import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { bundleWorkflowCode, DefaultLogger, type WorkflowBundle } from "@temporalio/worker";
import { computeBuildHash, readCacheFile, writeCacheFile } from "../storage/local-cache.ts";

/** This module is in `src/temporal/` or, bundled, in `dist/`. The workflows are beside it in both. */
const WORKFLOWS_URL = new URL(`workflows.${import.meta.url.slice(-2)}`, import.meta.url).href;

/**
 * The SDK runs only a bundle from its own version, and bundling takes seconds, so the bundle is cached in the project.
 */
export async function loadWorkflowBundle(projectDirectory: string): Promise<WorkflowBundle> {
  const key = `${createRequire(import.meta.url)("@temporalio/worker/package.json").version} ${computeBuildHash(WORKFLOWS_URL)}`;
  const cached = readCacheFile<WorkflowBundle & { key: string }>(projectDirectory, "workflows.json");
  if (cached?.key === key) return { code: cached.code };
  const logger = new DefaultLogger("ERROR");
  const { code } = await bundleWorkflowCode({ workflowsPath: fileURLToPath(WORKFLOWS_URL), logger });
  writeCacheFile(projectDirectory, "workflows.json", JSON.stringify({ key, code }));
  return { code };
}

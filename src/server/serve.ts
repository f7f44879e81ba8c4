// Starts and stops the listeners of `fde serve`.
import { MAIN_BRANCH } from "../lake/log.ts";
import { createDefinitionsLoader } from "../pipeline/definitions.ts";
import { type ProjectOptions, withSession } from "../pipeline/session.ts";
import { throwUsageError } from "../util/errors.ts";
import { type AccessOptions, resolveAccess } from "./access.ts";
import type { Listener, ServerContext } from "./context.ts";
import { HeadFollower } from "./head.ts";
import { DEFAULT_LIMITS, type ServerLimits } from "./limits.ts";

export interface ServeOptions
  extends AccessOptions,
    Partial<ServerLimits>,
    Pick<ProjectOptions, "lake" | "branch" | "wrapStore"> {
  readonly pgPort?: number | undefined;
  readonly icebergPort?: number | undefined;
}

export interface ServerAddress {
  /** The URL of each listener, by protocol. */
  readonly urls: Readonly<Record<string, string>>;
  /** Set if there is no password and the operating system does not report a client's user. */
  readonly generatedPassword?: string | undefined;
  readonly warnings: readonly string[];
}

/** The process itself takes about 150 MB. */
const MIN_QUERY_MEGABYTES = 250;

/** Serves the lake of the project in `projectDirectory` until `waitForStop` settles. */
export async function serveLake(
  projectDirectory: string,
  options: ServeOptions,
  waitForStop: (address: ServerAddress) => Promise<void>,
): Promise<void> {
  const { lake, branch, wrapStore, pgPort, icebergPort } = options;
  const limits: ServerLimits = { ...DEFAULT_LIMITS, ...options };
  if (pgPort === undefined && icebergPort === undefined)
    throwUsageError('"fde serve" needs a port, such as --pg-port 5432 or --iceberg-port 8181.');
  if (branch !== undefined)
    throwUsageError(`"fde serve" serves every branch, so it takes no --branch. Connect to the database "${branch}".`);
  if (limits.queryMegabytes < MIN_QUERY_MEGABYTES)
    throwUsageError(`--query-megabytes must be at least ${MIN_QUERY_MEGABYTES}, but is ${limits.queryMegabytes}.`);
  const access = await resolveAccess(options);
  const definitions = await createDefinitionsLoader(projectDirectory, lake).readDefinitions("config");
  await withSession(projectDirectory, definitions, { lake, wrapStore }, false, async (session) => {
    const context: ServerContext = { session, heads: new HeadFollower(session.services.store), access, limits };
    // Reports an unreadable lake now, instead of to the first client.
    await context.heads.withHead(MAIN_BRANCH, async () => {});
    const listeners = new Map<string, Listener>();
    try {
      if (pgPort !== undefined) {
        const { listenPostgres } = await import("./postgres/listener.ts");
        listeners.set("postgres", await listenPostgres(context, pgPort));
      }
      if (icebergPort !== undefined) {
        const { listenIceberg } = await import("./iceberg/listener.ts");
        listeners.set("iceberg", await listenIceberg(context, icebergPort));
      }
      await waitForStop({
        urls: Object.fromEntries([...listeners].map(([protocol, { url }]) => [protocol, url])),
        generatedPassword: access.isPasswordGenerated ? access.password : undefined,
        warnings: [...listeners.values()].flatMap(({ warning }) => warning ?? []),
      });
    } finally {
      await Promise.all([...listeners.values()].map((listener) => listener.close()));
    }
  });
}

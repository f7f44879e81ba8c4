import { once } from "node:events";
import { resolve } from "node:path";
import type { Command } from "commander";
import { DEFAULT_LIMITS } from "../server/limits.ts";
import type { ServeOptions } from "../server/serve.ts";
import { addCommand, createAction, parseCount } from "./command-context.ts";
import { parsePort } from "./ui-command.ts";

/** Resolves a path while the options are parsed, before the command changes to the project's directory. */
const parsePath = (path: string): string => resolve(path);

export function addServeCommand(program: Command): void {
  const { querySeconds, queryMegabytes, idleSeconds, maxConnections, maxQueries } = DEFAULT_LIMITS;
  const command = addCommand(program, "serve", "serve the lake's tables, read-only", "fde serve --pg-port 5432")
    .option("--pg-port <port>", "where to listen for PostgreSQL clients, or 0 for any free port", parsePort)
    .option("--iceberg-port <port>", "where to listen for Iceberg REST catalog clients, or 0", parsePort)
    .option("--host <address>", "any but a loopback address needs a password and TLS", "127.0.0.1")
    .option("--password-file <path>", "a file with the password, instead of FDE_SERVE_PASSWORD", parsePath)
    .option("--tls-cert <path>", "the certificate chain, in PEM format", parsePath)
    .option("--tls-key <path>", "the certificate's private key, in PEM format", parsePath)
    .option("--query-seconds <count>", "how long a statement may run", parseCount, querySeconds)
    .option("--query-megabytes <count>", "how much memory a statement may use", parseCount, queryMegabytes)
    .option("--idle-seconds <count>", "how long an open transaction may wait for its client", parseCount, idleSeconds)
    .option("--max-connections <count>", "how many clients may be connected", parseCount, maxConnections)
    .option("--max-queries <count>", "how many statements may run at once", parseCount, maxQueries);
  command.action(
    createAction(async ({ project, defaults: { lake }, printResult }) => {
      const stopped = Promise.race(["SIGINT", "SIGTERM"].map((signal) => once(process, signal)));
      const { serveLake } = await import("../server/serve.ts");
      const password = process.env.FDE_SERVE_PASSWORD || undefined;
      await serveLake(project.dir, { ...command.optsWithGlobals<ServeOptions>(), lake, password }, async (address) => {
        for (const warning of address.warnings) console.error(warning);
        printResult(address, ({ urls, generatedPassword }) => [
          ...Object.values(urls).map((url) => `Listening on ${url}`),
          ...(generatedPassword ? [`The password is ${generatedPassword}`] : []),
          "It only reads. Ctrl-C stops it.",
        ]);
        await stopped;
      });
      // A signal is the normal way to stop the server.
      process.exitCode = 0;
      return true;
    }),
  );
}

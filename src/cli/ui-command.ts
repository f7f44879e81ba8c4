import { once } from "node:events";
import { type Command, InvalidArgumentError } from "commander";
import type { UiOptions } from "../ui/server.ts";
import { addCommand, createAction, parseCount } from "./command-context.ts";

export function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) < 65_536) return Number(text);
  throw new InvalidArgumentError("Expected a port from 1 to 65535, or 0 for any free one.");
}

export function addUiCommand(program: Command): void {
  const command = addCommand(
    program,
    "ui",
    "serve a read-only web page of the project and its lake",
    "fde ui --port 8080",
  )
    .option("--port <port>", "where to listen, or 0 for any free port", parsePort, 4680)
    .option("--host <address>", "any but a loopback address needs a token, which it prints", "127.0.0.1")
    .option("--query-seconds <count>", "how long a query in the console may run (default: 30)", parseCount);
  command.action(
    createAction(async ({ project, defaults: { lake }, printResult }) => {
      const stopped = Promise.race(["SIGINT", "SIGTERM"].map((signal) => once(process, signal)));
      const { serveUi } = await import("../ui/server.ts");
      const options = { ...command.optsWithGlobals<UiOptions>(), lake };
      const { url, close } = await serveUi(project.dir, { ...options, token: process.env.FDE_UI_TOKEN || undefined });
      printResult({ url }, () => [`Open ${url}`, "It only reads. Ctrl-C stops it."]);
      await stopped;
      await close();
      // A signal is the normal way to stop the server.
      process.exitCode = 0;
      return true;
    }),
  );
}

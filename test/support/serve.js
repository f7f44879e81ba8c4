// Starts `fde serve`, and connects to PostgreSQL servers at the level of rows or of protocol messages.

import { once } from "node:events";
import { createInterface } from "node:readline";
import pg from "pg";
import { startCommand } from "./command.js";

/** Starts the server on a free port. `connect` returns a node-postgres client, which `stop` closes. */
export async function startServe(projectDirectory, args = [], env = {}) {
  const command = startCommand(projectDirectory, ["serve", "--pg-port", "0", ...args], env);
  const [line] = await Promise.race([
    once(createInterface(command.child.stdout), "line"),
    command.closed.then(([status]) => Promise.reject(new Error(`fde serve exited with status ${status}`))),
  ]);
  const url = line.replace("Listening on ", "");
  const port = Number(new URL(url).port);
  async function connect(options) {
    const client = new pg.Client({ host: "127.0.0.1", port, user: "fde", database: "fde", ssl: false, ...options });
    await client.on("error", () => {}).connect();
    return client;
  }
  return { ...command, url, port, connect };
}

/** Resolves to the rows of `text` as arrays of the server's text values. */
export const queryText = async (client, text, values) =>
  (await client.query({ text, values, rowMode: "array", types: { getTypeParser: () => String } })).rows;

/** Resolves to the SQLSTATE with which `promise` rejects, or to undefined. */
export const getSqlState = (promise) =>
  promise.then(
    () => undefined,
    (error) => error.code ?? Promise.reject(error),
  );

export const toInt16 = (value) => Buffer.of(value >> 8, value);
export const toInt32 = (value) => Buffer.concat([toInt16(value >> 16), toInt16(value)]);

function createMessage(type, ...parts) {
  const body = Buffer.concat(parts.map((part) => (typeof part === "string" ? Buffer.from(`${part}\0`) : part)));
  return Buffer.concat([Buffer.from(type), toInt32(body.length + 4), body]);
}

export const messages = {
  parse: (sql, { name = "", oids = [] } = {}) =>
    createMessage("P", name, sql, toInt16(oids.length), ...oids.map(toInt32)),
  /** `format` applies to the parameters and to the results. */
  bind({ portal = "", name = "", values = [], format = 0 } = {}) {
    const formats = [toInt16(1), toInt16(format)];
    const encoded = values.flatMap((value) => (value ? [toInt32(value.length), value] : [toInt32(-1)]));
    return createMessage("B", portal, name, ...formats, toInt16(values.length), ...encoded, ...formats);
  },
  describe: (kind, name = "") => createMessage("D", Buffer.from(kind), name),
  execute: (portal = "", rowLimit = 0) => createMessage("E", portal, toInt32(rowLimit)),
  query: (sql) => createMessage("Q", sql),
  sync: createMessage("S"),
};

/** Takes over the socket of a connected node-postgres client. `exchange` resolves to the responses up to ReadyForQuery. */
export function toRawClient(client) {
  const socket = client.connection.stream.removeAllListeners("data");
  const chunks = socket.iterator({ destroyOnReturn: false });
  let pending = Buffer.alloc(0);
  async function exchange(...requests) {
    socket.write(Buffer.concat(requests));
    const responses = [];
    while (responses.at(-1)?.type !== "Z") {
      const length = pending.length >= 5 ? 1 + pending.readInt32BE(1) : Number.POSITIVE_INFINITY;
      if (pending.length >= length) {
        responses.push({ type: pending.toString("latin1", 0, 1), body: pending.subarray(5, length) });
        pending = pending.subarray(length);
        continue;
      }
      const { value, done } = await chunks.next();
      if (done) break;
      pending = Buffer.concat([pending, value]);
    }
    return responses;
  }
  return { exchange, close: () => socket.destroy() };
}

/** Joins the types of `responses`, with the SQLSTATE of each error and the status of ReadyForQuery. */
export const summarizeResponses = (responses) =>
  responses
    .map(({ type, body }) => (type === "E" ? /\0C(\w{5})\0/.exec(body)[1] : type === "Z" ? `Z${body}` : type))
    .join(" ");

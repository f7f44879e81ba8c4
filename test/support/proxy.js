// A loopback proxy in front of MinIO that counts requests and injects faults.
import { once } from "node:events";
import { createServer, request as send } from "node:http";
import { buffer } from "node:stream/consumers";

const sendResponse = (response, { status, headers, body }) => response.writeHead(status, headers).end(body);

function sendHalfResponse(response, { status, headers, body }, onWritten) {
  response.writeHead(status, headers).write(body.subarray(0, body.length >> 1), onWritten);
}

/** Each fault receives the client's `response`, and `forward`, which resolves to the real server's response. */
export const faults = {
  none: async (response, forward) => sendResponse(response, await forward()),
  /** Responds without forwarding the request. */
  reply:
    (status, body, headers = {}) =>
    (response) =>
      sendResponse(response, { status, headers: { "content-type": "application/xml", ...headers }, body }),
  error: (status, code, headers) => faults.reply(status, `<Error><Code>${code}</Code></Error>`, headers),
  /** The server never sees the request. */
  reset: (response) => response.socket.resetAndDestroy(),
  stall: () => {},
  /** The server handles the request, and the client receives no response. */
  loseReply: async (response, forward) => {
    await forward();
    faults.reset(response);
  },
  truncateBody: async (response, forward) => sendHalfResponse(response, await forward(), () => response.destroy()),
  stallBody: async (response, forward) => sendHalfResponse(response, await forward()),
  /** The header is signed and cannot be removed, so the server's 412 response is replaced by a 200 instead. */
  ignoreIfNoneMatch: async (response, forward) => {
    const reply = await forward();
    sendResponse(response, reply.status === 412 ? { status: 200, headers: {} } : reply);
  },
};

export async function startProxy(target) {
  const rules = [];
  let inFlight = 0;

  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    const requestInfo = { method, url, headers };
    proxy.requests.push(requestInfo);
    proxy.maxInFlight = Math.max(proxy.maxInFlight, ++inFlight);
    response.on("close", () => inFlight--);
    const rule = rules.find(({ times, when }) => times > 0 && when(requestInfo));
    if (rule) rule.times--;
    try {
      const body = await buffer(request);
      const forward = async () => {
        // The Host header is forwarded unchanged, because it is signed.
        const [reply] = await once(send(target, { method, path: url, headers, agent: false }).end(body), "response");
        const { connection: _, ...replyHeaders } = reply.headers;
        return { status: reply.statusCode, headers: replyHeaders, body: await buffer(reply) };
      };
      await (rule?.fault ?? faults.none)(response, forward);
    } catch {
      response.destroy();
    }
  });
  const listen = (port) => once(server.listen(port, "127.0.0.1"), "listening");
  await listen(0);
  const { port } = server.address();

  const proxy = {
    endpoint: `http://127.0.0.1:${port}`,
    /** Each request so far, as `{ method, url, headers }`. */
    requests: [],
    maxInFlight: 0,
    /** Applies a fault to the next `times` requests that `when` accepts. */
    inject(fault, { times = 1, when = () => true } = {}) {
      rules.push({ fault, times, when });
    },
    /** Drops all faults and counts. */
    clear() {
      rules.length = proxy.requests.length = proxy.maxInFlight = 0;
    },
    /** Breaks every connection and refuses new ones. */
    async stopListening() {
      if (!server.listening) return;
      server.close().closeAllConnections();
      await once(server, "close");
    },
    resumeListening: () => listen(port),
    stop: () => proxy.stopListening(),
  };
  return proxy;
}

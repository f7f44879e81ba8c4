import { readdirSync, statSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";

export const NOW = "2024-01-06T12:00Z";

/** Sends a request without adding or correcting any header. */
export function sendRequest(url, path, { body, ...options } = {}) {
  return new Promise((resolve, reject) => {
    const clientRequest = request(new URL(path, url), { agent: false, ...options }, async (response) => {
      const text = Buffer.concat(await response.toArray()).toString();
      resolve({ status: response.statusCode, headers: response.headers, text });
    });
    clientRequest.on("error", reject).end(body);
  });
}

export const postRequest = (url, method, body = {}, headers = {}) =>
  sendRequest(url, `/api/${method}`, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });

export const fetchResponse = async (url, method, body) => JSON.parse((await postRequest(url, method, body)).text);

/** Lists every file and directory of a project, except its cache, with its modification time. */
export const listModificationTimes = (projectDirectory) =>
  readdirSync(projectDirectory, { recursive: true })
    .filter((name) => !name.startsWith(".fde"))
    .map((name) => [name, statSync(join(projectDirectory, name)).mtimeMs])
    .sort();

import { FdeError } from "../../src/util/errors.ts";

const OPERATIONS = ["get", "stat", "list", "download", "put", "create", "copy", "delete", "adopt", "localize"];

/** Returns a `wrapStore` that passes each operation to `interceptor(name, perform, args)`. */
export const interceptStore = (interceptor) => (store) => ({
  url: store.url,
  scratch: store.scratch,
  release: (keys) => store.release(keys),
  close: () => store.close(),
  ...Object.fromEntries(
    OPERATIONS.map((name) => [
      name,
      (...args) => {
        const perform = (...overrideArgs) => store[name](...(overrideArgs.length > 0 ? overrideArgs : args));
        // With no keys there is no request.
        return Array.isArray(args[0]) && args[0].length === 0 ? perform() : interceptor(name, perform, args);
      },
    ]),
  ),
});

export const isWrite = (name) => /put|create|copy|delete|adopt/.test(name);

/** Returns a `wrapStore` that fails, with the message "away", each operation that `shouldFail(name, firstArgument)` accepts. */
export const failStoreOperations = (shouldFail) =>
  interceptStore((name, perform, [key]) =>
    shouldFail(name, key) ? Promise.reject(new FdeError("system", "away")) : perform(),
  );

/** Runs `command`, and returns each of its store requests as the operation's name and first argument. */
export async function recordRequests(command) {
  const requests = [];
  await command({ wrapStore: interceptStore((name, perform, [key]) => requests.push(`${name} ${key}`) && perform()) });
  return requests;
}

// Intercepts `process.env` and the readers of `node:fs` while project code loads. Reads are observed where they enter
// the process, so it does not matter which helper makes them or which closure or private field keeps the result.
import { AsyncLocalStorage } from "node:async_hooks";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { FILE_READERS, type FileAccess, isWriteOnlyOpen, toPath } from "./file-state.ts";

export type InputEvent =
  | { readonly kind: "env-value" | "env-presence" | "env-write"; readonly name: string }
  | { readonly kind: "env-names" }
  | { readonly kind: "file"; readonly path: string; readonly access: FileAccess; readonly recursive: boolean };

export type InputListener = (event: InputEvent, stack: readonly NodeJS.CallSite[]) => void;

const listeners = new AsyncLocalStorage<InputListener>();
let isNotifying = false;

function captureStack(): NodeJS.CallSite[] {
  const { prepareStackTrace, stackTraceLimit } = Error;
  const holder: { stack?: NodeJS.CallSite[] } = {};
  Object.assign(Error, { stackTraceLimit: Infinity, prepareStackTrace: (_: Error, frames: unknown) => frames });
  try {
    Error.captureStackTrace(holder, notifyListener);
    // The first frame is the proxy's trap.
    return holder.stack?.slice(1) ?? [];
  } finally {
    Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  }
}

function notifyListener(event: InputEvent): void {
  const listener = listeners.getStore();
  if (!listener || isNotifying) return;
  isNotifying = true;
  try {
    listener(event, captureStack());
  } finally {
    isNotifying = false;
  }
}

const ENV_TRAPS: ProxyHandler<NodeJS.ProcessEnv> = {
  get(target, name) {
    if (typeof name === "string" && !(name in Object.prototype)) notifyListener({ kind: "env-value", name });
    return Reflect.get(target, name);
  },
  has(target, name) {
    if (typeof name === "string") notifyListener({ kind: "env-value", name });
    return Reflect.has(target, name);
  },
  getOwnPropertyDescriptor(target, name) {
    if (typeof name === "string") notifyListener({ kind: "env-presence", name });
    return Reflect.getOwnPropertyDescriptor(target, name);
  },
  ownKeys(target) {
    notifyListener({ kind: "env-names" });
    return Reflect.ownKeys(target);
  },
  set(target, name, value) {
    if (typeof name === "string") notifyListener({ kind: "env-write", name });
    return Reflect.set(target, name, value);
  },
};

/** The original of each proxy. Loaded code may keep a proxy, which only forwards once the load has ended. */
const originals = new WeakMap<object, object>();

export const unwrapHook = (value: unknown): unknown => originals.get(Object(value)) ?? value;

/** Returns a function that restores `owner[name]`. */
function installProxy<T extends object>(owner: object, name: string, traps: ProxyHandler<T>): () => void {
  const original = Reflect.get(owner, name);
  const proxy = new Proxy(original, traps);
  originals.set(proxy, original);
  Reflect.set(owner, name, proxy);
  return () => Reflect.get(owner, name) === proxy && Reflect.set(owner, name, original);
}

function installHooks(): () => void {
  const restorers = [installProxy(process, "env", ENV_TRAPS)];
  for (const [name, access] of FILE_READERS) {
    const traps: ProxyHandler<() => unknown> = {
      apply(reader, receiver, args) {
        const [path, recursive] = [toPath(args[0]), Boolean(args[1]?.recursive)];
        if (path && !isWriteOnlyOpen(name, args[1])) notifyListener({ kind: "file", path, access, recursive });
        return Reflect.apply(reader, receiver, args);
      },
    };
    for (const owner of [fs, fs.promises]) if (name in owner) restorers.push(installProxy(owner, name, traps));
  }
  syncBuiltinESMExports();
  return () => {
    for (const restore of restorers) restore();
    syncBuiltinESMExports();
    listeners.disable();
  };
}

let activeLoadCount = 0;
let removeHooks = (): void => {};

/** Reports what `load` reads to `listener`. Concurrent work in the same process is not reported. */
export async function observeInputs<T>(listener: InputListener, load: () => Promise<T>): Promise<T> {
  if (activeLoadCount++ === 0) removeHooks = installHooks();
  try {
    return await listeners.run(listener, load);
  } finally {
    if (--activeLoadCount === 0) removeHooks();
  }
}

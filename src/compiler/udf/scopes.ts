// Reads the variables that a function closes over, which only V8's inspector exposes. The session opens no port.
import { Session } from "node:inspector/promises";
import { createNonce } from "../../util/hash.ts";

type Variables = Readonly<Record<string, unknown>>;

export interface Scopes {
  /** The variables of the enclosing functions and blocks, innermost first. */
  readonly inner: readonly Variables[];
  readonly top: Variables;
}

export async function inspectScopes(fn: unknown): Promise<Scopes> {
  const globalName = `fde_${createNonce()}`;
  const holder: { fn: unknown; scopes: { description: string; object: Variables }[] } = { fn, scopes: [] };
  const session = new Session();
  session.connect();
  Reflect.set(globalThis, globalName, holder);
  try {
    const { result } = await session.post("Runtime.evaluate", { expression: `${globalName}.fn` });
    const { internalProperties } = await session.post("Runtime.getProperties", { objectId: String(result.objectId) });
    const objectId = internalProperties?.find(({ name }) => name === "[[Scopes]]")?.value?.objectId;
    const functionDeclaration = `function () { ${globalName}.scopes = Array.from(this); }`;
    if (objectId) await session.post("Runtime.callFunctionOn", { objectId, functionDeclaration });
  } finally {
    Reflect.deleteProperty(globalThis, globalName);
    session.disconnect();
  }
  const filterScopes = (pattern: RegExp) =>
    holder.scopes.filter((scope) => pattern.test(scope.description)).map(({ object }) => object);
  return { inner: filterScopes(/^(Closure|Block|Catch)/), top: filterScopes(/^Module/)[0] ?? {} };
}

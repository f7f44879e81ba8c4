// Detects the properties that project code or a package adds to, or replaces in, the global object and the built-ins.

const BUILT_INS = [Object, Function, Array, String, Number, BigInt, Date, RegExp, Map, Set, Promise];
const TARGETS: readonly object[] = [
  globalThis,
  Math,
  JSON,
  Intl,
  ...BUILT_INS.flatMap((type) => [type, type.prototype]),
];

/** A patch lasts as long as the process, whichever load made it. */
const patchedNames = new Set<string>();

export const getPatchedNames = (): ReadonlySet<string> => patchedNames;

/** Returns a function that records every property changed since this call. */
export function watchGlobals(): () => void {
  const snapshots = TARGETS.map((target) => ({ target, before: Object.getOwnPropertyDescriptors(target) }));
  return () => {
    for (const { target, before } of snapshots) {
      for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(target))) {
        const previous = Object.hasOwn(before, name) ? before[name] : undefined;
        // Node replaces the accessor of a lazy global with its value on first use.
        if (!previous || !(previous.get || Object.is(previous.value, value))) patchedNames.add(name);
      }
    }
  };
}

/** The options of a builder: the definition `T` without `kind` and the keys that the builder sets itself. */
export type BuilderOptions<T, BuilderKeys extends string = "name"> = T extends unknown
  ? Omit<T, "kind" | BuilderKeys>
  : never;

export function freezeDefinition<const T>(value: T): T {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return Object.freeze(value.map(freezeDefinition)) as T;
  if (Object.getPrototypeOf(value) !== Object.prototype) return value;
  return Object.freeze(
    Object.fromEntries(Object.entries(value).map(([key, item]) => [key, freezeDefinition(item)])),
  ) as T;
}

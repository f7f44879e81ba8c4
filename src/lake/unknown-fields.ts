/** Stored fields that this release does not define. A writer carries them over unchanged. */
export type UnknownFields = Readonly<Record<string, unknown>>;

/** The keys that this release defines for a stored type. The compiler checks that the list is complete. */
export type KnownKeys<Stored> = Readonly<Record<keyof Stored, true>>;

/** Returns the fields of `stored` that `knownKeys` does not list, or undefined if there are none. */
export function getUnknownFields<Stored extends object>(
  stored: Stored,
  knownKeys: KnownKeys<Stored>,
): UnknownFields | undefined {
  for (const key in stored) {
    if (knownKeys[key] !== true)
      return Object.fromEntries(Object.entries(stored).filter(([name]) => !Object.hasOwn(knownKeys, name)));
  }
  return undefined;
}

/** An in-memory value whose stored form may have fields that a later release defines. */
export interface Extensible {
  readonly unknownFields?: UnknownFields | undefined;
}

/** Selects among cache entries that have the same key. Untagged entries are always readable. */
export interface CacheScope {
  /** Whether new entries get the tag. */
  readonly writesTagged: boolean;
  /** Returns the tag of the readable tagged entries. It is expensive, so call it only to write or to compare one. */
  readonly getTag: () => Promise<string>;
}

export const getWriteTag = async (scope: CacheScope | undefined): Promise<string | undefined> =>
  scope?.writesTagged ? scope.getTag() : undefined;

export const isReadableTag = async (scope: CacheScope | undefined, tag: string | undefined): Promise<boolean> =>
  tag === undefined || tag === (await scope?.getTag());

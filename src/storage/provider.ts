import type { Store } from "./store.ts";

/** The options that every kind of store is given. */
export interface CommonStoreOptions {
  /** A remote store caches objects in `<cacheDir>/<scheme>`. Any number of stores and processes may share it. */
  readonly cacheDir: string;
  readonly cacheBytes?: number | undefined;
  /** False if other machines, and not this one, will read the uploaded objects. */
  readonly cachesUploads?: boolean | undefined;
}

export interface StoreLocation {
  readonly bucket: string;
  /** Empty, or ending in `/`. */
  readonly keyPrefix: string;
}

/** Opens the stores of one URL scheme. Providers load at start-up, so `open` must import its client lazily. */
export interface StoreProvider<Options extends CommonStoreOptions> {
  /** Whether workers on other machines can read the store. */
  readonly isShared: boolean;
  /** The form of a URL, for help and error messages. */
  readonly urlTemplate: string;
  /** Matches the scheme and bucket of a valid URL, and the `/` after them. */
  readonly rootPattern: RegExp;
  /** Throws a usage error if `url` is invalid. The message must not quote `url`, which may contain a password. */
  readonly parseLocation: (url: string) => StoreLocation;
  /** Makes no request and creates nothing. */
  readonly open: (location: StoreLocation, options: Options) => Promise<Store>;
}

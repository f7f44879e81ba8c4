// Maps a location, which is a local path or a URL, to its kind of store.

import { isAbsolute, resolve } from "node:path";
import { throwUsageError } from "../util/errors.ts";
import { LocalStore } from "./local/local-store.ts";
import type { StoreProvider } from "./provider.ts";
import { s3Provider } from "./s3/provider.ts";
import type { S3StoreOptions } from "./s3/settings.ts";
import type { Store } from "./store.ts";

export type StoreScheme = "s3";

/** The options of all providers. Callers spread the project's config into it, so that they name no provider. */
export type StoreOptions = S3StoreOptions;

const STORE_PROVIDERS: Readonly<Record<StoreScheme, StoreProvider<StoreOptions>>> = {
  s3: s3Provider,
};

export const STORE_SCHEMES = Object.keys(STORE_PROVIDERS) as readonly StoreScheme[];

/** The supported forms of URL, for help and error messages. */
export const STORE_URL_TEMPLATES = STORE_SCHEMES.map((scheme) => STORE_PROVIDERS[scheme].urlTemplate).join(" or ");

/** The supported schemes, each followed by `://`, for error messages. */
export const STORE_URL_PREFIXES = STORE_SCHEMES.map((scheme) => `${scheme}://`).join(" or ");

export const isStoreScheme = (scheme: string): scheme is StoreScheme => Object.hasOwn(STORE_PROVIDERS, scheme);

/** Returns true if `location` is a URL of any scheme, and false if it is a local path. */
export const isUrl = (location: string): boolean => location.includes("://");

/** Removes any `user:password@` from a URL, so that a message can quote it. */
export const removeUrlCredentials = (location: string): string => location.replace(/:\/\/.*@/, "://");

export const parseScheme = (location: string): string | undefined => /^([a-z][a-z\d+.-]*):\/\//i.exec(location)?.[1];

function findProvider(location: string): StoreProvider<StoreOptions> | undefined {
  const scheme = parseScheme(location);
  return scheme && isStoreScheme(scheme) ? STORE_PROVIDERS[scheme] : undefined;
}

/** Returns true if workers on other machines can read `location`. */
export const isSharedLocation = (location: string): boolean => findProvider(location)?.isShared ?? false;

/** Returns the scheme and bucket with which `location` starts, or undefined unless it is a valid store URL. */
export const parseStoreRoot = (location: string): string | undefined =>
  findProvider(location)?.rootPattern.exec(location)?.[0];

/** Opens an absolute directory or a store URL, without making a request or creating anything. */
export async function openStore(url: string, options: StoreOptions): Promise<Store> {
  if (isAbsolute(url)) return new LocalStore(resolve(url));
  const provider = findProvider(url);
  if (provider) return provider.open(provider.parseLocation(url), options);

  // An unsupported URL may contain a password, so only its scheme is quoted.
  const scheme = parseScheme(url);
  const expected = `expected an absolute directory path or ${STORE_URL_TEMPLATES}`;
  if (!scheme) throwUsageError(`Cannot open "${url}": ${expected}.`);
  return throwUsageError(`Cannot open a ${scheme}:// URL: ${expected}. For an S3-like service, set s3.endpoint.`);
}

import { isAbsolute, join } from "node:path";
import { statIfExists } from "./local/fs-utils.ts";
import type { Store } from "./store.ts";

/**
 * Returns a value that distinguishes the directory `keyPrefix` from its copies. On disk it is the inode number, which is
 * the same under every mount path and after a rename. In a bucket it is the URL, which is the same through every endpoint.
 */
export const getDirectoryIdentity = ({ url }: Store, keyPrefix: string): string =>
  isAbsolute(url) ? String(statIfExists(join(url, keyPrefix))?.ino) : `${url}/${keyPrefix}`;

// Parses a connection URL by libpq's grammar, which differs from that of web URLs: it allows several hosts or none, and
// `+` is not a space. No error message quotes a value, which may be part of a password.

import { FdeError } from "../../../util/errors.ts";

/** Connection parameters by libpq's keywords. `host`, `hostaddr` and `port` are comma-separated lists. */
export type ConnectionParameters = Readonly<Partial<Record<string, string>>>;

const URL_PATTERN = /^postgres(?:ql)?:\/\/(?:([^/@]*(?:@[^/?@]*)*)@)?([^/?]*)(?:\/([^?]*))?(?:\?(.*))?$/s;
const ADDRESS_PATTERN = /^(?:\[([^\]]+)\]|([^:[\]]*))(?::([^:]*))?$/;
const UNENCODED_DELIMITER = "has one of / ? @ in a name or password. Percent-encode it.";

/** Throws an error that fails only the tables that use the URL. `problem` completes "its url ...". */
export function throwUrlError(problem: string): never {
  throw new FdeError("data", `its url ${problem}`);
}

function decodeComponent(text: string): string {
  if (text.includes("%00")) throwUrlError("contains %00, which PostgreSQL does not allow.");
  try {
    return decodeURIComponent(text);
  } catch {
    return throwUrlError("has a % that does not start a UTF-8 escape. Write a literal % as %25.");
  }
}

function parseAddresses(addressList: string): { host: string; port: string } {
  const matches = addressList
    .split(",")
    .map((address) => ADDRESS_PATTERN.exec(address) ?? throwUrlError("has an invalid host. Write IPv6 as [::1]:5432."));
  return {
    host: matches.map(([, ipv6Address, name]) => ipv6Address ?? name).join(),
    port: matches.map(([, , , port]) => port ?? "").join(),
  };
}

function parseQueryParameter(text: string): [keyword: string, value: string] {
  const [keyword = "", value, ...extraParts] = text.split("=").map(decodeComponent);
  if (value === undefined || extraParts.length > 0)
    throwUrlError("has a parameter that is not name=value. Write = in a value as %3D, and & as %26.");
  // libpq accepts these two aliases.
  if (keyword === "ssl" && value === "true") return ["sslmode", "require"];
  if (keyword === "requiressl") return ["sslmode", value.startsWith("1") ? "require" : "prefer"];
  return [keyword, value];
}

/** Returns the parameters that `url` sets. Those of its query override its other components. */
export function parseUrl(url: unknown): ConnectionParameters {
  if (!url) throwUrlError("is not set. If it comes from an environment variable, set that.");
  const match = typeof url === "string" ? URL_PATTERN.exec(url) : null;
  if (!match) throwUrlError("must have the form postgres://user:password@host/database.");
  const [, userInfo = "", addressList = "", dbname = "", query = ""] = match;
  const queryParameters = query ? query.replace(/&$/, "").split("&") : [];
  // After an unencoded `/`, parts of a password would be parsed as other components, and appear in error messages.
  const hasMisplacedAtSign = dbname.includes("@") || (!userInfo && /@[^&]*\//.test(query));
  if (hasMisplacedAtSign && `${userInfo}${addressList}`.includes(":")) throwUrlError(UNENCODED_DELIMITER);

  const [, user = "", password = ""] = /^([^:]*):?(.*)$/s.exec(userInfo) ?? [];
  const components = Object.entries({ user, password, ...parseAddresses(addressList), dbname })
    .filter(([, value]) => value !== "")
    .map(([keyword, value]) => [keyword, decodeComponent(value)]);
  return Object.fromEntries([...components, ...queryParameters.map(parseQueryParameter)]);
}

// Removes secrets from messages. Every message that fde stores, or sends to a hook, a worker or a browser, passes
// through here, because an error may quote a setting or a failed request.

import { isStoreScheme } from "../../storage/registry.ts";
import { PULLED_KINDS } from "../source-kinds/lookup.ts";
import {
  listEncodings,
  listEnvironmentCredentials,
  listProjectSecrets,
  type ProjectInputs,
  type Secret,
} from "./values.ts";

/** The environment belongs to the process, so these are the inputs of every project that it has loaded. */
const [variableNames, filePaths] = [new Set<string>(), new Set<string>()];

/** Maps each encoding of each secret to its origin. It is built for the first message after a load. */
let secretOrigins: readonly (readonly [text: string, origin: string])[] | undefined;

/** Makes the values of `inputs` secrets. It must be called each time that a project is loaded. */
export function registerProjectInputs(inputs: ProjectInputs): void {
  for (const name of inputs.variableNames) variableNames.add(name);
  for (const path of inputs.filePaths) filePaths.add(path);
  secretOrigins = undefined;
}

function replaceSecretValues(message: string): string {
  const listOrigins = ({ origin, value }: Secret) => listEncodings(value).map((text) => [text, origin] as const);
  // The longest is replaced first, since a secret may contain another.
  secretOrigins ??= [
    ...listProjectSecrets({ variableNames: [...variableNames], filePaths: [...filePaths] }),
    ...listEnvironmentCredentials(),
  ]
    .flatMap(listOrigins)
    .sort(([a], [b]) => b.length - a.length);
  return secretOrigins.reduce((text, [secret, origin]) => text.replaceAll(secret, () => `[${origin}]`), message);
}

export const containsSecret = (text: string): boolean => replaceSecretValues(text) !== text;

/** Returns true for the URL schemes of lake locations and ledger paths, which contain no secret. */
const isPathScheme = (scheme: string): boolean => isStoreScheme(scheme) || PULLED_KINDS.includes(scheme);

const URL_PATTERN = /\b([a-z][a-z\d+]{0,30}):\/\/(\S{0,2000}@)?([^\s/?#"']*)([^\s"']*)/gi;
const ASSIGNMENT_PATTERN =
  /((?:password|passwd|secret|token|api[_-]?key|access[_-]?key)(?:\s*=\s*|["']\s*:\s*|:\s*(?=["'])))('[^']*'|"[^"]*"|[^\s"',;…]\S*)/gi;
const AUTHORIZATION_PATTERN = /\b(Bearer |Basic |Token )(?![a-z]+\b)[\w.~+/=-]{8,}/g;

/**
 * Replaces each secret value with the name of its origin, removes what is labelled as a credential, and reduces each
 * URL to its scheme and host.
 */
export const redactMessage = (message: string): string =>
  replaceSecretValues(message)
    .replace(ASSIGNMENT_PATTERN, "$1…")
    .replace(AUTHORIZATION_PATTERN, "$1…")
    .replace(URL_PATTERN, (url, scheme, user, host, rest) =>
      isPathScheme(scheme) && !user && !rest.includes("?") ? url : `${scheme}://${host}${rest && "/…"}`,
    );

/** The fields that identify a table or a lake. A reader matches them exactly, and they contain no message. */
const IDENTIFIER_FIELDS = new Set(["table", "lake", "branch", "file", "state", "kind"]);

/** Returns a deep copy of `value` with every message redacted. */
export const redactSecrets = <T extends object>(value: T): T =>
  JSON.parse(JSON.stringify(value), (name, field) =>
    typeof field === "string" && !IDENTIFIER_FIELDS.has(name) ? redactMessage(field) : field,
  );

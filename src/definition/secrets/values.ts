// Determines which values count as secrets: those of environment variables and of credential files.

import { readFileSync, statSync } from "node:fs";
import { basename, isAbsolute } from "node:path";
import { isStoreScheme } from "../../storage/registry.ts";
import { deduplicate } from "../../util/collections.ts";
import { isApplicationVariable, type LoadTrace, packageLoads } from "../loader/load-trace.ts";

export interface Secret {
  /** The name of the environment variable or the file that has the value. */
  readonly origin: string;
  readonly value: string;
}

/** The environment variables and files that project code reads. */
export interface ProjectInputs {
  readonly variableNames: readonly string[];
  readonly filePaths: readonly string[];
}

const CREDENTIAL_NAME =
  /secret|token|passw(or)?d|passphrase|credential|webhook|(^|[_.-])(key|apikey|pass|pwd|auth|dsn|pat|pem)(_id|_\d+)?$/i;
/** Shorter values occur in messages by coincidence. */
const MIN_CREDENTIAL_LENGTH = 4;
const MIN_VALUE_LENGTH = 6;
const MIN_FILE_TOKEN_LENGTH = 12;
const MAX_CREDENTIAL_FILE_BYTES = 65_536;

/** Returns true for a number, a date, a time, or the location of a file or a lake. */
function isPlainSetting(value: string): boolean {
  const storeScheme = /^(\w+):\/\/[^@?]*$/.exec(value)?.[1];
  return /^[\d.:TZ +-]+$/.test(value) || isAbsolute(value) || (storeScheme !== undefined && isStoreScheme(storeScheme));
}

/** Returns the password of a URL or a connection string, as written and decoded. */
function listEmbeddedPasswords(value: string): string[] {
  const password = /(?::\/\/[^\s:/@]*:(\S+)@|\bpassword=([^\s;&]+))/i.exec(value)?.slice(1).join("");
  return password ? [password, new URLSearchParams(`password=${password}`).get("password") ?? ""] : [];
}

function listVariableSecrets(name: string, isReadByProject: boolean): Secret[] {
  const value = process.env[name]?.trim() ?? "";
  const isCredential = CREDENTIAL_NAME.test(name) && !/^(true|false|\d{1,5})$/i.test(value);
  const isSecret = isCredential || (isReadByProject && value.length >= MIN_VALUE_LENGTH && !isPlainSetting(value));
  return [...(isSecret ? [value] : []), ...listEmbeddedPasswords(value)]
    .filter(({ length }) => length >= MIN_CREDENTIAL_LENGTH)
    .map((secretValue) => ({ origin: name, value: secretValue }));
}

function listFileSecrets(path: string): Secret[] {
  try {
    if (statSync(path).size > MAX_CREDENTIAL_FILE_BYTES) return [];
    const text = readFileSync(path, "utf8").trim();
    const tokens = text.split(/[\s"',=]+/).filter(({ length }) => length >= MIN_FILE_TOKEN_LENGTH);
    const values = text.length >= MIN_CREDENTIAL_LENGTH ? [text, ...tokens] : [];
    return values.map((value) => ({ origin: basename(path), value }));
  } catch {
    // A file that cannot be read has supplied no value.
    return [];
  }
}

/** Returns the inputs that the project read while it loaded, and the variables that `code` names. */
export function listProjectInputs(code: string, trace: LoadTrace): ProjectInputs {
  const inputs = [...trace.reads, ...packageLoads.reads].map(({ input }) => input);
  const isCredentialFile = (path: string): boolean => CREDENTIAL_NAME.test(basename(path).replace(/\.(txt|json)$/, ""));
  return {
    variableNames: deduplicate([
      ...inputs.flatMap((input) => (input.kind === "env" ? [input.name] : [])),
      ...Object.keys(process.env).filter((name) => code.includes(name)),
    ]).filter(isApplicationVariable),
    filePaths: deduplicate(
      trace.reads.flatMap(({ input }) => (input.kind === "file" && isCredentialFile(input.path) ? [input.path] : [])),
    ),
  };
}

export const listProjectSecrets = ({ variableNames, filePaths }: ProjectInputs): Secret[] => [
  ...variableNames.flatMap((name) => listVariableSecrets(name, true)),
  ...filePaths.flatMap(listFileSecrets),
];

/** Returns the credentials in the environment, whichever code reads them. */
export const listEnvironmentCredentials = (): Secret[] =>
  Object.keys(process.env)
    .filter(isApplicationVariable)
    .flatMap((name) => listVariableSecrets(name, false));

/** Returns `value` as it appears in plain text, JSON, SQL, a URL, base64 and hex. */
export const listEncodings = (value: string): string[] =>
  deduplicate([
    value,
    JSON.stringify(value).slice(1, -1),
    value.replaceAll("'", "''"),
    encodeURIComponent(Buffer.from(value).toString()),
    new URLSearchParams({ value }).toString().slice("value=".length),
    Buffer.from(value).toString("base64").replace(/=+$/, ""),
    Buffer.from(value).toString("hex"),
  ]);

// Splits SQL text into statements, and parses those that the server executes itself.
import { getIdentifier, type Token, tokenize } from "../../sql/tokenizer.ts";
import { throwSqlError } from "./errors.ts";
import { parseQueryText, type Query } from "./routing.ts";

export type Statement =
  | { readonly kind: "query"; readonly query: Query }
  | { readonly kind: "empty" | "discard" | "unlisten" }
  | { readonly kind: "begin"; readonly isolation: string | undefined }
  | { readonly kind: "commit" | "rollback"; readonly chains: boolean }
  | { readonly kind: "savepoint" | "release" | "rollbackTo" | "show"; readonly name: string }
  /** An undefined `value` selects the default. */
  | { readonly kind: "set"; readonly name: string; readonly value: string | undefined; readonly isLocal: boolean }
  /** An undefined `name` means ALL. */
  | { readonly kind: "reset" | "deallocate" | "close"; readonly name: string | undefined }
  | { readonly kind: "declare"; readonly name: string; readonly query: Query }
  | { readonly kind: "fetch"; readonly name: string; readonly rowCount: number };

const QUERY_KEYWORD = /^(\(|select|with|values|table|from|describe|summarize|pivot|unpivot)$/;
const WRITE_KEYWORD =
  /^(insert|update|delete|merge|truncate|create|alter|drop|comment|grant|revoke|refresh|reindex|vacuum|analyze|cluster|import)$/;
const UNSUPPORTED_KEYWORD =
  /^(attach|call|checkpoint|copy|detach|do|execute|explain|export|install|listen|load|lock|move|notify|pragma|prepare|use)$/;
const TRANSACTION_MODES =
  "(?: (?:,|isolation level (?<isolation>serializable|repeatable read|read (?:un)?committed)|read only|read write|(?:not )?deferrable))*";
const SETTING_ALIASES: Readonly<Record<string, string>> = {
  "time zone": "timezone",
  names: "client_encoding",
  schema: "search_path",
  "transaction isolation level": "transaction_isolation",
  "session authorization": "session_authorization",
};
/** The tokenizer scans the rest of the text for each dollar-quote tag that is not closed. */
const MAX_DOLLAR_TAGS = 64;

/** Returns the name or value that `token` denotes. Only an unquoted word is folded to lower case. */
function getTokenValue(token: Token | undefined): string {
  if (!token) return "";
  const quote = token.text.charAt(0);
  if (quote === "'" || quote === '"') return token.text.slice(1, -1).replaceAll(quote + quote, quote);
  return token.kind === "text" ? token.text.replace(/^e'|'$/gi, "") : token.text.toLowerCase();
}

const sliceText = (sql: string, tokens: readonly Token[]): string =>
  sql.slice(tokens[0]?.offset, (tokens.at(-1)?.offset ?? 0) + (tokens.at(-1)?.text.length ?? 0));

/** Joins `tokens` with spaces, with `?` for each quoted name or string, so that a regular expression can match them. */
const formatShape = (tokens: readonly Token[]): string =>
  tokens.map(({ kind, text }) => (kind === "name" || kind === "text" ? "?" : text.toLowerCase())).join(" ");

function parseSettingName(tokens: readonly Token[]): string {
  const name = tokens.map((token) => getIdentifier(token) ?? token.text).join(" ");
  return Object.hasOwn(SETTING_ALIASES, name) ? (SETTING_ALIASES[name] as string) : name.replaceAll(" . ", ".");
}

function parseSet(tokens: readonly Token[], shape: string): Statement | undefined {
  const modes = new RegExp(`^set (?:(?<session>session characteristics as )|local )?transaction${TRANSACTION_MODES}$`);
  const { session, isolation } = modes.exec(shape)?.groups ?? {};
  const name = session ? "default_transaction_isolation" : "transaction_isolation";
  if (isolation) return { kind: "set", name, value: isolation, isLocal: !session };
  if (modes.test(shape)) return { kind: "set", name: "transaction_read_only", value: "on", isLocal: true };
  const [prefix, scope, settingShape] =
    /^set (?:(session|local) )?(?:(time zone|names|schema)|(?:\S+(?: \. \S+)*) (?:to|=))(?= )/.exec(shape) ?? [];
  if (!prefix) return undefined;
  const valueIndex = prefix.split(" ").length;
  const valueTokens = tokens.slice(valueIndex);
  return {
    kind: "set",
    name: parseSettingName(tokens.slice(scope ? 2 : 1, settingShape ? valueIndex : valueIndex - 1)),
    value: /^(default|local)$/.test(formatShape(valueTokens))
      ? undefined
      : valueTokens.map((token) => (token.text === "," ? ", " : getTokenValue(token))).join(""),
    isLocal: scope === "local",
  };
}

function parseCursorStatement(sql: string, tokens: readonly Token[], shape: string): Statement | undefined {
  const [declaration] =
    /^declare \S+ (?:(?:asensitive|insensitive|no scroll) )*cursor (?:with(?:out)? hold )?for(?= )/.exec(shape) ?? [];
  if (declaration) {
    const statement = parseStatement(sql, tokens.slice(declaration.split(" ").length));
    if (statement.kind === "query") return { kind: "declare", name: getTokenValue(tokens[1]), query: statement.query };
  }
  const [fetch, count = "1"] = /^fetch(?: next|(?: forward)?(?: ([1-9]\d*|all))?)(?: from| in)? \S+$/.exec(shape) ?? [];
  const rowCount = count === "all" ? Number.POSITIVE_INFINITY : Number(count);
  return fetch ? { kind: "fetch", name: getTokenValue(tokens.at(-1)), rowCount } : undefined;
}

function parseSessionStatement(sql: string, tokens: readonly Token[]): Statement | undefined {
  // No session statement but DECLARE is longer, and its query is parsed separately.
  const shape = formatShape(tokens.slice(0, 100));
  const name = getTokenValue(tokens.at(-1));
  const begin = new RegExp(`^(?:begin(?: work| transaction)?|start transaction)${TRANSACTION_MODES}$`).exec(shape);
  if (begin) return { kind: "begin", isolation: begin.groups?.isolation };
  const [, end, chain] = /^(commit|end|rollback|abort)(?: work| transaction)?( and (?:no )?chain)?$/.exec(shape) ?? [];
  if (end) return { kind: /commit|end/.test(end) ? "commit" : "rollback", chains: chain === " and chain" };
  if (/^savepoint \S+$/.test(shape)) return { kind: "savepoint", name };
  if (/^release( savepoint)? \S+$/.test(shape)) return { kind: "release", name };
  if (/^rollback( work| transaction)? to( savepoint)? \S+$/.test(shape)) return { kind: "rollbackTo", name };
  if (shape === "discard all") return { kind: "discard" };
  // Connection pools send it when they reset a connection, which cannot be listening.
  if (/^unlisten \S+$/.test(shape)) return { kind: "unlisten" };
  const nameOrAll = shape.endsWith(" all") ? undefined : name;
  if (/^deallocate( prepare)? \S+$/.test(shape)) return { kind: "deallocate", name: nameOrAll };
  if (/^close \S+$/.test(shape)) return { kind: "close", name: nameOrAll };
  if (shape.startsWith("reset ")) return { kind: "reset", name: nameOrAll && parseSettingName(tokens.slice(1)) };
  if (shape.startsWith("show ")) return { kind: "show", name: parseSettingName(tokens.slice(1)) };
  return parseSet(tokens, shape) ?? parseCursorStatement(sql, tokens, shape);
}

/** Throws for a statement that writes, or that the server does not support. */
export function parseStatement(sql: string, tokens: readonly Token[]): Statement {
  const keyword = tokens[0]?.text.toLowerCase();
  if (keyword === undefined) return { kind: "empty" };
  if (QUERY_KEYWORD.test(keyword)) return { kind: "query", query: parseQueryText(sliceText(sql, tokens), tokens) };
  if (WRITE_KEYWORD.test(keyword))
    throwSqlError("readOnlySqlTransaction", `cannot execute ${keyword.toUpperCase()}: fde serve is read-only`);
  const statement = parseSessionStatement(sql, tokens);
  if (statement) return statement;
  if (UNSUPPORTED_KEYWORD.test(keyword))
    throwSqlError("featureNotSupported", `fde serve does not support ${keyword.toUpperCase()}. Use SELECT.`);
  if (/^(set|declare|fetch|discard)$/.test(keyword))
    throwSqlError("featureNotSupported", `fde serve does not support this form of ${keyword.toUpperCase()}`);
  return throwSqlError("syntaxError", `syntax error at or near "${tokens[0]?.text}"`);
}

/** Returns the tokens of each statement of `sql`, except the empty statements. */
export function splitStatements(sql: string): Token[][] {
  if (new Set(sql.match(/\$[A-Za-z_]+(?=\$)/g)).size > MAX_DOLLAR_TAGS)
    throwSqlError("programLimitExceeded", `the SQL text has more than ${MAX_DOLLAR_TAGS} different dollar-quote tags`);
  const statements: Token[][] = [[]];
  for (const token of tokenize(sql)) {
    if (token.text === ";") statements.push([]);
    else statements.at(-1)?.push(token);
  }
  return statements.filter((tokens) => tokens.length > 0);
}

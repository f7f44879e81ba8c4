export interface Token {
  readonly kind: "word" | "name" | "text" | "number" | "parameter" | "symbol";
  readonly text: string;
  readonly offset: number;
}

const PATTERNS = {
  skip: /\s+|--[^\n\r]*/u,
  text: /[eE]'(?:[^'\\]|\\[\s\S]|'')*'|'(?:[^']|'')*'|\$(?<tag>[A-Za-z_]*)\$[\s\S]*?\$\k<tag>\$/u,
  name: /"(?:[^"]|"")*"/u,
  parameter: /\$\w+/u,
  number: /(?:\d[\d_]*\.?[\d_]*|\.\d+)(?:[eE][+-]?\d+)?/u,
  word: /[A-Za-z_\P{ASCII}][\w$\P{ASCII}]*/u,
  symbol: /::|:=|[<>=!~^|&@]+|->>?|\*\*|\/\/|[\s\S]/u,
};
const KINDS = Object.keys(PATTERNS) as (keyof typeof PATTERNS)[];
const TOKEN_PATTERN = new RegExp(KINDS.map((kind) => `(?<${kind}>${PATTERNS[kind].source})`).join("|"), "uy");

/** Returns the offset after the block comment that begins at `startOffset`. Block comments nest. */
function findCommentEnd(sql: string, startOffset: number): number {
  const delimiterPattern = /\/\*|\*\//g;
  delimiterPattern.lastIndex = startOffset;
  let depth = 0;
  for (let delimiter = delimiterPattern.exec(sql); delimiter; delimiter = delimiterPattern.exec(sql)) {
    depth += delimiter[0] === "/*" ? 1 : -1;
    if (depth === 0) return delimiterPattern.lastIndex;
  }
  return sql.length;
}

/** Splits `sql` into tokens, without comments or whitespace. Does not use DuckDB, so an upgrade cannot change the result. */
export function tokenize(sql: string): Token[] {
  const tokens: Token[] = [];
  for (let offset = 0; offset < sql.length; ) {
    if (sql.startsWith("/*", offset)) {
      offset = findCommentEnd(sql, offset);
      continue;
    }
    TOKEN_PATTERN.lastIndex = offset;
    const match = TOKEN_PATTERN.exec(sql) as RegExpExecArray;
    const kind = KINDS.find((candidate) => match.groups?.[candidate] !== undefined) ?? "symbol";
    if (kind !== "skip") tokens.push({ kind, text: match[0], offset });
    offset += match[0].length;
  }
  return tokens;
}

/** Returns the identifier of a token in lower case, as DuckDB compares it, or undefined for another kind of token. */
export function getIdentifier({ kind, text }: Token): string | undefined {
  if (kind === "word") return text.toLowerCase();
  return kind === "name" ? text.slice(1, -1).replaceAll('""', '"').toLowerCase() : undefined;
}

/** Truncates `sql` after its last token, so that a trailing comment or semicolon cannot affect the enclosing SQL. */
export function trimSql(sql: string): string {
  const lastToken = tokenize(sql).findLast(({ text }) => text !== ";");
  return lastToken ? sql.slice(0, lastToken.offset + lastToken.text.length) : "";
}

/** Splits SQL at the commas that are outside all brackets. */
export function splitList(text: string): string[] {
  const items: string[] = [];
  let [depth, startOffset] = [0, 0];
  for (const { text: token, offset } of tokenize(text)) {
    depth += Number(/^[([{]$/.test(token)) - Number(/^[)\]}]$/.test(token));
    if (token !== "," || depth > 0) continue;
    items.push(text.slice(startOffset, offset));
    startOffset = offset + 1;
  }
  return [...items, text.slice(startOffset)];
}

/** Replaces each `$name` with the SQL that `values` gives for it. */
export function fillParameters(sql: string, values: Readonly<Record<string, string>>): string {
  let [filled, startOffset] = ["", 0];
  for (const { kind, text, offset } of sql.includes("$") ? tokenize(sql) : []) {
    if (kind !== "parameter") continue;
    const name = text.slice(1).toLowerCase();
    filled += sql.slice(startOffset, offset) + (Object.hasOwn(values, name) ? values[name] : text);
    startOffset = offset + text.length;
  }
  return filled + sql.slice(startOffset);
}

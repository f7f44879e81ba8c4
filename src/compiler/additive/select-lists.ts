// Locates select lists in SQL text. Definition hashes cover tokens, so items are removed from the text, not the tree.

import { listDescendants, type Node } from "../../engine/ast.ts";
import { getIdentifier, type Token, tokenize } from "../../sql/tokenizer.ts";
import { assertDefined } from "../../util/errors.ts";

export interface SelectItem {
  readonly query: Node;
  readonly node: Node;
  /** Its position in the select list. */
  readonly index: number;
  /** The name of its column, in lower case. For an expression without an alias, this is a guess. */
  readonly name: string;
  readonly tokens: readonly Token[];
  /** The comma before it, which the first item lacks. */
  readonly comma: Token | undefined;
}

type ItemText = Pick<SelectItem, "tokens" | "comma">;

const CLAUSE = /^(from|where|group|having|qualify|window|order|limit|offset|union|except|intersect)$/;

/** Splits the select list that begins after `tokens[selectIndex]`. */
function splitSelectList(tokens: readonly Token[], selectIndex: number): ItemText[] {
  const items: { tokens: Token[]; comma: Token | undefined }[] = [{ tokens: [], comma: undefined }];
  let depth = 0;
  for (let index = selectIndex + 1; index < tokens.length; index++) {
    const token = assertDefined(tokens[index], "token");
    depth += Number(/^[([{]$/.test(token.text)) - Number(/^[)\]}]$/.test(token.text));
    const isInExpression = /^(distinct|within|as|\.)$/i.test(assertDefined(tokens[index - 1], "previous token").text);
    const isClause = token.kind === "word" && CLAUSE.test(token.text.toLowerCase()) && !isInExpression;
    if (depth < 0 || (depth === 0 && (isClause || token.text === ";"))) break;
    if (depth === 0 && token.text === ",") items.push({ tokens: [], comma: token });
    else assertDefined(items.at(-1), "current select item").tokens.push(token);
  }
  return items.filter((item) => item.tokens.length > 0);
}

function getItemName({ alias, column_names }: Node, { tokens }: ItemText): string {
  const text = tokens.map((token) => token.text).join("");
  return (alias || column_names?.at(-1) || text.replace(/count\(\*\)/gi, "count_star()")).toLowerCase();
}

/** Returns the items of every select list in `sql` that can be matched with a query in its `tree`. */
export function listSelectItems(sql: string, tree: Node): SelectItem[] {
  const tokens = tokenize(sql);
  const lists = tokens.flatMap((token, index) =>
    token.kind === "word" && getIdentifier(token) === "select" ? [splitSelectList(tokens, index)] : [],
  );
  const bytes = Buffer.from(sql);
  const containsNode = ({ tokens: itemTokens }: ItemText, { query_location = Infinity }: Node): boolean => {
    // DuckDB counts bytes, and tokens count characters.
    const offset = query_location < bytes.length ? bytes.toString("utf8", 0, query_location).length : -1;
    const first = assertDefined(itemTokens[0], "first token of a select item");
    const last = assertDefined(itemTokens.at(-1), "last token of a select item");
    return offset >= first.offset && offset <= last.offset;
  };
  return listDescendants(tree).flatMap((query) => {
    const nodes = query.select_list ?? [];
    const locatedNodes = nodes
      .flatMap((node) => listDescendants(node))
      .filter((node) => (node.query_location ?? Infinity) < bytes.length);
    // Lists nest, so the last one that contains all of the query's expressions is its own.
    const list = lists.findLast((items) =>
      locatedNodes.every((node) => items.some((item) => containsNode(item, node))),
    );
    if (locatedNodes.length === 0 || list?.length !== nodes.length) return [];
    return nodes.map((node, index) => {
      const text = assertDefined(list[index], "select item text");
      return { ...text, query, node, index, name: getItemName(node, text) };
    });
  });
}

/** Returns `sql` without the `removed` ones among its `items`. */
export function removeSelectItems(sql: string, items: readonly SelectItem[], removed: readonly SelectItem[]): string {
  const commas = items.flatMap((item) => {
    const followsKeptItem = items.some(
      (other) => other.query === item.query && other.index < item.index && !removed.includes(other),
    );
    return item.comma && (removed.includes(item) || !followsKeptItem) ? [item.comma] : [];
  });
  const blankToken = (text: string, { offset, text: { length } }: Token): string =>
    text.slice(0, offset) + " ".repeat(length) + text.slice(offset + length);
  return [...commas, ...removed.flatMap(({ tokens }) => tokens)].reduce(blankToken, sql);
}

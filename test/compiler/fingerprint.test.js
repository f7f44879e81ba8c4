import { test } from "uvu";
import * as assert from "uvu/assert";
import { dedupe, derive, filter, lookup, model, select } from "../../src/definition/builders.ts";
import { compileTables, defineEvents, defineStaticEntity } from "./support.js";

const COLUMNS = { id: "int", amount: "int", note: "json" };
const sources = [
  defineEvents("sale", COLUMNS),
  defineEvents("renamed", COLUMNS, { description: "The same.", tags: ["x"] }),
  ...["item", "product"].map((name) => defineStaticEntity(name, { id: "int", label: "varchar" }, { key: "id" })),
];

/** Returns, for each variant, whether its definition hash equals that of `first`. */
async function compareDefinitionHashes(first, ...variants) {
  const tables = await compileTables([
    ...sources,
    ...[first, ...variants].map((options, index) => model(`m${index}`, options)),
  ]);
  return variants.map((_, index) => tables[`m${index + 1}`].definitionHash === tables.m0.definitionHash);
}

test("a query's definition hash ignores comments, whitespace, keyword case and table names, and nothing else", async () => {
  const sql = "SELECT sale.id, sum(amount) AS total FROM sale WHERE note.Day = '1 -- x' GROUP BY 1";
  const replaceInSql = (from, to) => ({ sql: sql.replaceAll(from, to) });
  const equivalent = [
    { sql: `-- é\n/* a /* nested */ b */ ${sql.replace(", ", "\n\t,")};\n-- end` },
    { sql: sql.replace(/SELECT|AS|FROM|WHERE|GROUP BY/g, (word) => word.toLowerCase()).replace("sum", "SUM") },
    { sql: `/* é */ ${sql.replaceAll("sale", "renamed")}` },
    replaceInSql("FROM sale", 'FROM "sale"'),
    { sql, description: "Totals.", tags: ["money"] },
  ];
  const different = [
    ...[
      replaceInSql("sum", "max"),
      replaceInSql("-- x", "-- X"),
      replaceInSql("-- x", "--  x"),
      replaceInSql("Day", "day"),
      replaceInSql("total", "Total"),
    ],
    ...[{ grain: "month" }, { ranges: { sale: { before: 1 } } }, { columns: { total: "double" } }].map((options) => ({
      sql,
      ...options,
    })),
  ];
  assert.equal(await compareDefinitionHashes({ sql }, ...equivalent, ...different), [
    ...equivalent.map(() => true),
    ...different.map(() => false),
  ]);
});

test("a pipeline's definition hash ignores comments, whitespace, keyword case and table names, and nothing else", async () => {
  const definePipeline = ({
    from = "sale",
    table = "item",
    condition = "amount > 1 AND true",
    keep = "amount DESC",
    on = "id",
    ...rest
  }) => ({
    from,
    stages: [filter(condition), lookup(table, { on, columns: "label", ...rest }), dedupe({ by: "id", keep })],
  });
  const equivalent = [
    { from: "renamed", table: "product" },
    { condition: "amount>1 and TRUE -- why" },
    { keep: ["amount desc"], on: ["id"] },
    { match: undefined },
  ];
  const different = [
    { condition: "amount >= 1 AND true" },
    { keep: "amount" },
    { on: { id: "amount" } },
    { match: "label > ''" },
  ];
  const actual = await compareDefinitionHashes(...[{}, ...equivalent, ...different].map(definePipeline));
  assert.equal(actual, [...equivalent.map(() => true), ...different.map(() => false)]);
});

test("a source's definition hash ignores its name and description, and depends on the time zone", async () => {
  const [utc, tokyo] = [await compileTables(sources), await compileTables(sources, { timezone: "Asia/Tokyo" })];
  assert.is(utc.sale.definitionHash, utc.renamed.definitionHash);
  assert.is.not(utc.sale.definitionHash, tokyo.sale.definitionHash);
});

test("a model reads only the columns that can affect its result", async () => {
  const cases = [
    [{ from: "sale", stages: [derive({ x: "amount + 1", y: "note" }), filter("id > 1"), select("x")] }, "id amount"],
    [{ from: "sale", stages: [lookup("item", { on: "id", columns: "label" }), select("amount")] }, "id amount, id"],
    [{ sql: "SELECT count(*) AS n FROM sale" }, ""],
    [{ sql: "SELECT AMOUNT FROM sale JOIN item USING (id)" }, "id amount, id"],
    [{ sql: "SELECT to_json(s) AS j FROM sale s" }, "id amount note ts"],
  ];
  const tables = await compileTables([...sources, ...cases.map(([options], index) => model(`m${index}`, options))]);
  const formatInputColumns = ({ inputs }) =>
    inputs.map(({ columns }) => columns.map(({ name }) => name).join(" ")).join(", ");
  assert.equal(
    cases.map((_, index) => formatInputColumns(tables[`m${index}`])),
    cases.map(([, columns]) => columns),
  );
});

test.run();

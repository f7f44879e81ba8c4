import { test } from "uvu";
import * as assert from "uvu/assert";
import { fillParameters, splitList, tokenize, trimSql } from "../../src/sql/tokenizer.ts";

test("comments are removed, and comment markers inside quotes are kept", () => {
  const sql = `a/* x /* y */ z */'--''' -- gone\n"/*""" E'\\'--' $t$ ' $t$ 1.5e3::int`;
  const texts = tokenize(sql).map(({ text }) => text);
  assert.equal(texts, ["a", "'--'''", '"/*"""', "E'\\'--'", "$t$ ' $t$", "1.5e3", "::", "int"]);
});

test("parameters are filled only where they are parameters", () => {
  const filled = fillParameters(`$DS+$dsx '$ds' "$ds" $$ $ds $$ a$ds /* $ds */ $constructor`, { ds: "$&" });
  assert.is(filled, `$&+$dsx '$ds' "$ds" $$ $ds $$ a$ds /* $ds */ $constructor`);
});

test("trimming drops a trailing comment and semicolon", () => {
  assert.is(trimSql("select ';' ; -- done"), "select ';'");
});

test("a list is split only at its top-level commas", () => {
  assert.equal(splitList("f(a, b) desc,[1, 2], ','"), ["f(a, b) desc", "[1, 2]", " ','"]);
});

test.run();

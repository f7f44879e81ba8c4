import { test } from "uvu";
import * as assert from "uvu/assert";
import { readFiles } from "./support.js";

const COLUMNS = { id: "INTEGER", note: "VARCHAR" };
const RECORDS = Array.from({ length: 300 }, (_, id) => ({ id, note: `a}{"b\\`, nested: [{ x: {} }, {}] }));
const compact = RECORDS.map((record) => JSON.stringify(record));
const indented = RECORDS.map((record) => JSON.stringify(record, null, 2));

test("objects back to back are read, wherever in the file that starts", async () => {
  const texts = {
    compact: compact.join(""),
    indented: indented.join(""),
    spaces: compact.join(" "),
    afterTheSample: `${compact.slice(0, 200).join("\n")}\n${compact.slice(200).join("")}\n`,
    mixed: [...compact.slice(0, 200), ...indented.slice(200)].join(""),
    longFirstRecord: `{"padding":"${"x".repeat(20_000)}",${compact.join("").slice(1)}`,
  };
  for (const [name, text] of Object.entries(texts)) {
    const { rows, bad } = await readFiles(text, COLUMNS);
    assert.equal([rows, bad], [RECORDS.map(({ id, note }) => [String(id), note]), []], name);
  }
});

test("the size limit applies to each object, and not to their line", async () => {
  const { rows } = await readFiles(`{"id":1,"note":"a","padding":"${"x".repeat(1 << 20)}"}`.repeat(17), COLUMNS);
  assert.is(rows.length, 17);
});

test("a string of millions of escapes does not overflow the stack", async () => {
  const { rows } = await readFiles(`{"id":1,"note":"a","padding":"${"\\n".repeat(6e6)}"}{"id":2}`, COLUMNS);
  assert.is(rows.length, 2);
});

test("an invalid or truncated object is one bad row", async () => {
  const { rows, bad } = await readFiles(`${compact[0]}{id:1}${compact[2]}{"id":3,"no\n${compact[4]}{"id":5`, COLUMNS);
  assert.equal(
    rows.map(([id]) => id),
    ["0", null, "2", null, "4", null],
  );
  assert.equal(
    bad.map((message) => message.split(":", 1)[0]),
    ["record 2", "record 4", "record 6"],
  );
});

test.run();

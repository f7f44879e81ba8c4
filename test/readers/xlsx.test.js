import { test } from "uvu";
import * as assert from "uvu/assert";
import { createWorkbook } from "../support/workbook.js";
import { createFile, createFileSpec, getReader, readFiles } from "./support.js";

/** Builds a number cell. Style 1 is the built-in date format, and the workbook's custom formats follow it. */
const createNumberCell = (stored, style = 0) => [`s="${style}"`, `<v>${stored}</v>`];

test("cells give the values that the sheet shows", async () => {
  const columns = {
    day: "DATE",
    at: "TIMESTAMP",
    clock: "TIME",
    price: "DECIMAL(9,2)",
    zip: "VARCHAR",
    ok: "BOOLEAN",
    note: "VARCHAR",
  };
  const note = ['t="inlineStr"', "<is><r><t>a &amp; </t></r><r><t>b</t></r><rPh><t>x</t></rPh></is>"];
  const row = [
    createNumberCell(44896, 1),
    createNumberCell("44896.416666666664", 2),
    createNumberCell(0.5, 3),
    createNumberCell("19.989999999999998", 5),
    createNumberCell(501, 4),
    ['t="b"', "<f>1=1</f><v>1</v>"],
    note,
  ];
  const formats = ["yyyy-mm-dd hh:mm", "h:mm", "00000", '0.00 "days";[Red]0.00'];
  const { rows } = await readFiles(createWorkbook({ Data: [Object.keys(columns), row] }, { formats }), columns);
  assert.equal(rows, [["2022-12-01", "2022-12-01 10:00:00", "12:00:00", "19.99", "00501", "true", "a & b"]]);
});

test("the 1904 date system gives the same dates", async () => {
  const workbook = createWorkbook({ Data: [["day"], [createNumberCell(43434, 1)]] }, { properties: 'date1904="1"' });
  assert.equal((await readFiles(workbook, { day: "DATE" })).rows, [["2022-12-01"]]);
});

test("an error cell is a bad row, reported with the sheet's row number", async () => {
  const sheet = [
    ["Report"],
    [],
    [null, "A", "B"],
    [null, createNumberCell(1)],
    [],
    [null, ['t="e"', "<v>#DIV/0!</v>"], "x"],
  ];
  const { rows, bad } = await readFiles(createWorkbook({ Data: sheet }), { a: "INTEGER", b: "VARCHAR" });
  assert.equal(rows, [
    ["1", null],
    [null, "x"],
  ]);
  assert.match(bad.join(), /^row 6: column "a": "#DIV\/0!"/);
});

test("the only matching sheet is read, and several matches require `sheet`", async () => {
  const [Notes, Jan, Feb] = [[["Read me"]], [["a"], ["j"]], [["a"], ["f"]]];
  const columns = { a: "VARCHAR" };
  assert.equal((await readFiles(createWorkbook({ Notes, Jan }), columns)).rows, [["j"]]);
  const workbook = createWorkbook({ Notes, Jan, Feb });
  assert.match((await readFiles(workbook, columns)).problem, /"Jan" and "Feb" .*`sheet`/);
  for (const sheet of ["feb", 3]) assert.equal((await readFiles(workbook, columns, { sheet })).rows, [["f"]]);
  assert.match((await readFiles(workbook, columns, { sheet: "Febr" })).problem, 'Did you mean "Feb"?');
});

test("a truncated workbook is rejected", async () => {
  assert.match(
    (await readFiles(createWorkbook({ Data: [["a"]] }).subarray(0, 300), { a: "VARCHAR" })).problem,
    "truncated",
  );
});

const createFormulaCell = (formula, stored, attributes = "") => ["", `<f ${attributes}>${formula}</f><v>${stored}</v>`];
const SALES = { store: "VARCHAR", sales: "INTEGER" };

/** Reads `rows` below a header of `SALES`. Returns each record as comma-separated text. */
async function readSales(rows, workbookOptions, options) {
  const workbook = createWorkbook({ Data: [["store", "sales"], ...rows] }, workbookOptions);
  const result = await readFiles(workbook, SALES, options);
  return { records: result.rows.map(String), bad: result.bad };
}

test("the Total Row of a table is skipped, unless the table is beside the data", async () => {
  const rows = [
    ["a", "1", null, "x"],
    ["Summe", "1", null, "y"],
    ["b", "2"],
  ];
  assert.equal((await readSales(rows, { table: 'ref="A1:B3" totalsRowCount="1"' })).records, ["a,1", "b,2"]);
  for (const table of ['ref="A1:B3"', 'ref="D1:D3" totalsRowCount="1"'])
    assert.equal((await readSales(rows, { table })).records, ["a,1", "Summe,1", "b,2"]);
});

test("a row that sums other rows of its own column is skipped", async () => {
  const { records, bad } = await readSales([
    ["all", createFormulaCell("SUBTOTAL(9,B3:B6)", 3)],
    ["a", "1"],
    ["North", createFormulaCell("SUM(B3:B3)", 1, 't="shared" si="0"')],
    ["b", "2"],
    ["South", createFormulaCell("", 2, 't="shared" si="0"')],
    ["both", createFormulaCell("B4+B6", 3)],
    ["rounded", createFormulaCell("ROUND(SUM($B$3,$B$5),2)", "")],
    ["Total", createFormulaCell("AVERAGE(B3,B5)", 1.5)],
  ]);
  assert.equal([records, bad], [["a,1", "b,2"], []]);
});

test("other formulas are values of records", async () => {
  const formulas = ["SUM(D2:E2)", "SUM(D$2:D3)", "MAX(B$2:B3)+1", "SUM(Other!B2:B3)", "B4+B5"];
  const rows = formulas.map((formula) => ["a", createFormulaCell(formula, 1)]);
  const { records, bad } = await readSales([...rows, ["a", "1", null, createFormulaCell("SUM(D2:D6)", 9)]]);
  assert.equal([records, bad], [Array(6).fill("a,1"), []]);
});

test("a row that may be a summary or a record is bad", async () => {
  const { bad } = await readSales([
    ["a", "1"],
    ["next", createFormulaCell("AVERAGE(B2:B2)", 1)],
  ]);
  assert.match(bad.join(), /^row 3: cell B3 .* a total or a record/);
});

test("a merged cell has its value in each record that it spans", async () => {
  const rows = [["North", "1"], ["hidden", "2"], ["tall", "3"], [], ["4"]];
  const { records } = await readSales(rows, { merges: ["A2:A3", "A4:A5", "B4:B5", "A6:B6"] });
  assert.equal(records, ["North,1", "North,2", "tall,3", "4,4"]);
});

test("a header may have merged cells, two rows and a merged title", async () => {
  const sheet = [["Report"], ["store", "Sales"], [null, "q1", "q2"], ["a", "1", "2"]];
  const workbook = createWorkbook({ Data: sheet }, { merges: ["A1:C1", "A2:A3", "B2:C2"] });
  assert.equal((await readFiles(workbook, { store: "VARCHAR", q2: "INTEGER" })).rows, [["a", "2"]]);
  assert.equal((await readFiles(workbook, { store: "VARCHAR" })).rows, [["a"]]);
});

test("a formula with no stored value is a bad row only where a column reads it", async () => {
  const uncomputed = createFormulaCell("1+1", "");
  const emptyText = ['t="str"', '<f>""</f><v></v>'];
  const { records, bad } = await readSales([
    [emptyText, "1", uncomputed],
    [null, null, uncomputed],
    [null, uncomputed],
  ]);
  assert.equal(records, [",1", ","]);
  assert.match(bad.join(), /^row 4: column "sales": cell B4 has a formula with no stored value/);
  assert.match((await readFiles(createWorkbook({ Data: [[uncomputed]] }), SALES)).problem, "no stored value");
});

test("zeros that only stand in for the results of formulas are bad rows", async () => {
  const [zero, two] = [
    ["a", createFormulaCell("1-1", 0)],
    ["b", createFormulaCell("1+1", 2)],
  ];
  const options = { properties: '/><calcPr fullCalcOnLoad="1"' };
  assert.match((await readSales([zero], options)).bad.join(), "no stored value");
  assert.equal(await readSales([zero, two], options), { records: ["a,0", "b,2"], bad: [] });
  assert.equal(await readSales([zero]), { records: ["a,0"], bad: [] });
});

test("an error cell is not read as text", async () => {
  const rows = ["#N/A", "#REF!"].map((error) => [['t="e"', `<v>${error}</v>`], "1"]);
  const { records, bad } = await readSales(rows);
  assert.equal(records, [",1", ",1"]);
  assert.match(bad.join(), /^row 3: column "store": cell A3 has the error #REF!/);
  assert.equal((await readSales(rows, {}, { nulls: ["#REF!"] })).bad, []);
});

test("only a sheet whose records differ from its stored cells is marked as revised", async () => {
  const isRevised = async (rows, merges) => {
    const file = await createFile(createWorkbook({ Data: [["Report"], ["store", "sales"], ...rows] }, { merges }));
    return (await getReader().inspect([file], createFileSpec(SALES)))[0].layout.isRevised;
  };
  assert.not.ok(await isRevised([["a", createFormulaCell("1+1", 2)]], ["A1:B1"]));
  assert.ok(
    await isRevised(
      [
        ["a", "1"],
        [null, "2"],
      ],
      ["A3:A4"],
    ),
  );
  assert.ok(await isRevised([["Total", createFormulaCell("SUM(B2:B2)", 0)]]));
});

test.run();

import fc from "fast-check";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { BAD, convertValues, readFiles } from "./support.js";

const INSTANT_TYPE = "TIMESTAMP WITH TIME ZONE";

/** Asserts the conversion of each `[text, expected]` in `pairs`. */
async function assertConversions(column, pairs, options) {
  const actual = await convertValues(
    pairs.map(([text]) => text),
    column,
    options,
  );
  const formatPair = (text, value) => `${text} => ${String(value)}`;
  assert.equal(
    pairs.map(([text], index) => formatPair(text, actual[index])),
    pairs.map(([text, value]) => formatPair(text, value)),
  );
}
const pairWithExpected = (texts, expected) => texts.map((text) => [text, expected]);

test("an integer is never rounded, wrapped or read in another base", () =>
  assertConversions("INTEGER", [
    ...pairWithExpected(
      ["1000", "1000.0", "1e3", "+1000", " 1000 ", "01000", "10000e-1", "1,000.00", "1 000", "1'000"],
      "1000",
    ),
    ...pairWithExpected(["-5", "−5", "(5)", "5-"], "-5"),
    ...pairWithExpected(
      ["1.5", "1e-1", "0x10", "1_000", "2147483648", "12x", "1,00,0", "-", ".", "e5", "true", "1e999"],
      BAD,
    ),
    ...pairWithExpected(["", " ", "NA", "n/a", "NULL", "\\N", "None", "NaN"], null),
  ]));

test("a decimal keeps every digit or is rejected", () =>
  assertConversions("DECIMAL(12,2)", [
    ...pairWithExpected(["1.23", "1.230", "123e-2", "0.000123e4"], "1.23"),
    ["12,34,567.5", "1234567.50"],
    [".5", "0.50"],
    ["0e-9", "0.00"],
    ...pairWithExpected(["1.239", "1e-3", "10000000000", "1.2300000000000000000000001", "inf"], BAD),
  ]));

test("a number with an exponent is converted exactly or rejected", async () => {
  const numbers = fc.sample(
    fc.tuple(fc.bigInt(1n, 10n ** 20n), fc.nat(6), fc.nat(25), fc.integer({ min: -20, max: 20 })),
    {
      seed: 1,
      numRuns: 300,
    },
  );
  const pairs = numbers.map(([start, zeros, scale, power]) => {
    const unscaled = start * 10n ** BigInt(zeros);
    const digits = String(unscaled).padStart(scale + 1, "0");
    const text = `${digits.slice(0, digits.length - scale)}.${digits.slice(digits.length - scale)}e${power}`;
    const [numerator, denominator] = [unscaled * 10n ** BigInt(power + 30), 10n ** BigInt(scale + 20)];
    const units = String(numerator / denominator).padStart(11, "0");
    return [text, numerator % denominator || units.length > 38 ? BAD : `${units.slice(0, -10)}.${units.slice(-10)}`];
  });
  await assertConversions("DECIMAL(38,10)", pairs);
});

test("a float that overflows is bad, not infinite", () =>
  assertConversions("FLOAT", [
    ["1.5e3", "1500.0"],
    ["-Infinity", "-inf"],
    ["NaN", "nan"],
    ...pairWithExpected(["1e40", "1_0"], BAD),
  ]));

test("the decimal mark is inferred from the whole file, or the error names the option", async () => {
  await assertConversions("DOUBLE", [
    ["1,234", "1234.0"],
    ["0.5", "0.5"],
  ]);
  await assertConversions("DOUBLE", [
    ...pairWithExpected(Array(150).fill("1,234"), "1.234"),
    ["1.234", "1234.0"],
    ["1.000,5", "1000.5"],
  ]);
  await assertConversions(
    "DOUBLE",
    [
      ["1,234", "1.234"],
      ["1.5", BAD],
    ],
    { decimal: "," },
  );
  assert.match((await readFiles('x\n"1,234"', { x: "DOUBLE" })).bad[0], /line 2: column "x": "1,234" .*`decimal`/);
  assert.match((await readFiles("n;x\n1;1.234", { x: "DOUBLE" })).bad[0], "`decimal`");
  assert.equal((await readFiles("n,x\n1,1.234", { x: "DOUBLE" })).rows, [["1.234"]]);
});

test("text stays as it is, and only `nulls` makes it null", async () => {
  await assertConversions(
    "VARCHAR",
    ["00501", " a ", "NA", "", "1.10"].map((text) => [text, text]),
  );
  await assertConversions(
    "VARCHAR",
    [
      ["NA", null],
      ["na", "na"],
    ],
    { nulls: ["NA"] },
  );
  await assertConversions(
    "INTEGER",
    [
      ["-999", null],
      ["NA", null],
      ["1", "1"],
    ],
    { nulls: ["-999"] },
  );
});

test("booleans accept only the common representations", () =>
  assertConversions("BOOLEAN", [
    ...pairWithExpected(["true", "TRUE", "Yes", "1", "t"], "true"),
    ...pairWithExpected(["N", "0", "off"], "false"),
    ["2", BAD],
  ]));

test("a time with an offset is converted to the project's time zone", () =>
  assertConversions(
    "TIMESTAMP",
    [
      ...pairWithExpected(
        [
          "2022-12-01 09:30:00",
          "2022-12-01T09:30",
          "2022-12-01T14:30:00Z",
          "2022-12-01T14:30:00.0000000Z",
          "2022-12-01T23:30:00+09:00",
          "2022-12-01 20:00:00 +0530",
          "2022-12-01 14:30:00 UTC",
          "2022-12-01 15:30:00 Europe/Paris",
          "20221201T143000Z",
          "Thu, 01 Dec 2022 14:30:00 GMT",
          "December 1, 2022 9:30 AM",
          "2022/12/1 9:30:00",
        ],
        "2022-12-01 09:30:00",
      ),
      ["2022-12-01 12:05:00.25 am", "2022-12-01 00:05:00.25"],
      ["2022-03-13 02:30:00", "2022-03-13 02:30:00"],
      ...pairWithExpected(
        ["2022-12-01 09:30:00 BST", "2022-02-30 00:00:00", "2022-12-01 09:30:00.1234567", "epoch"],
        BAD,
      ),
      ...pairWithExpected(
        [
          "1669905000",
          "2022-12-01 09:300",
          "2022-12-01T09:30:00+99:00",
          "2022-12-01 09:30:00 Mars/Base",
          "2022-12-01 13:00 PM",
        ],
        BAD,
      ),
    ],
    { timezone: "America/New_York" },
  ));

test("a time without an offset is in the column's zone, else the project's", async () => {
  const [plain, zoned] = ["2022-12-01 09:30:00", "2022-12-01T00:30:00Z"];
  await assertConversions(
    { type: "TIMESTAMP", zone: "Asia/Tokyo" },
    pairWithExpected([plain, zoned], "2022-12-01 00:30:00"),
  );
  await assertConversions(INSTANT_TYPE, pairWithExpected([plain, zoned], "2022-12-01 09:30:00+09"), {
    timezone: "Asia/Tokyo",
  });
  await assertConversions("TIMESTAMP_NS", [["2022-12-01T09:30:00.123456789+01:00", "2022-12-01 08:30:00.123456789"]]);
});

test("a date takes a timestamp only at midnight", () =>
  assertConversions("DATE", [
    ...pairWithExpected(
      ["2024-01-31", "20240131", "31 Jan 2024", "31-Jan-24", "2024-01-31 00:00:00", "31.01.2024"],
      "2024-01-31",
    ),
    ["2024-01-31T00:00:00+05:30", "2024-01-31"],
    ...pairWithExpected(["2024-01-31 10:00:00", "45322", "2024-01"], BAD),
  ]));

test("the order of day and month is inferred from the whole file, or the error names the option", async () => {
  await assertConversions("DATE", [
    ...pairWithExpected(Array(150).fill("03/04/2022"), "2022-04-03"),
    ["13/04/2022", "2022-04-13"],
  ]);
  await assertConversions("DATE", [
    ["3/4/22", "2022-03-04"],
    ["4/13/22", "2022-04-13"],
  ]);
  await assertConversions("DATE", [
    ["03/04/2022", BAD],
    ["04/04/2022", "2022-04-04"],
  ]);
  await assertConversions("DATE", [["22-01-02", BAD]]);
  assert.match((await readFiles("x\n03/04/2022", { x: "DATE" })).bad[0], /"03\/04\/2022" is not a DATE.*`format`/);
});

test("each format suggested for an ambiguous date parses it", async () => {
  for (const [text, time] of [
    ["03/04/2022", "00:00:00"],
    ["3-4-22", "00:00:00"],
    ["03.04.2022 00:10", "00:10:00"],
    ["3/4/2022 9:30:05 pm", "21:30:05"],
    ["03/04/22 09:30:05.25", "09:30:05.25"],
    ["03-04-2022T09:30:00+02:00", "07:30:00"],
    ["03/04/2022 09:30 Europe/Paris", "07:30:00"],
  ]) {
    const { bad } = await readFiles(`x\n${text}`, { x: "TIMESTAMP" });
    const [, dayFirst, monthFirst] = /in doubt.* such as "(.*)" or "(.*)"/.exec(bad[0]);
    await assertConversions({ type: "TIMESTAMP", formats: [dayFirst] }, [[text, `2022-04-03 ${time}`]]);
    // Paris is on winter time in March.
    const inMarch = text.endsWith("Paris") ? "08:30:00" : time;
    await assertConversions({ type: "TIMESTAMP", formats: [monthFirst] }, [[text, `2022-03-04 ${inMarch}`]]);
  }
});

test("a date is not reported as ambiguous if a format, the file or its digits determine the order", async () => {
  const readFirstError = async (text, column) => (await readFiles(`x\n${text}`, { x: column })).bad[0];
  assert.match(
    await readFirstError("02.01.2027 00:10", { type: "TIMESTAMP", formats: ["%d/%m/%Y"] }),
    'fits the whole value: the column has "%d/%m/%Y"',
  );
  assert.match(await readFirstError(`${"13/04/2022\n".repeat(150)}04/13/2022`, "DATE"), "dates start with the day");
  assert.match(await readFirstError("13/04/2022 10:00", "DATE"), "no date at midnight");
  assert.not.match(await readFirstError("31/31/2022", "DATE"), "in doubt");
});

test("formats are tried in order, and keep offsets and centuries", async () => {
  const formats = ["%m/%d/%Y %H:%M", "%m/%d/%y %H:%M", "%d.%m.%Y %H:%M %z", "%Y%m%d %HZ"];
  const texts = ["2/1/2020 17:00", "2/1/20 17:00", "01.02.2020 09:00 +0100", "20200201 08Z", "2020-02-01T17:00:00"];
  const pairs = [...pairWithExpected(texts, "2020-02-01 17:00:00"), ["31/1/2020 17:00", BAD]];
  await assertConversions({ type: "TIMESTAMP", formats }, pairs, { timezone: "Asia/Tokyo" });
});

test("an epoch is exact, and a finer unit is not read as the far future", async () => {
  const pairs = [
    ["1669905000", "2022-12-01 23:30:00"],
    ["1669905000.25", "2022-12-01 23:30:00.25"],
    ["1669905000000", BAD],
  ];
  await assertConversions({ type: "TIMESTAMP", formats: ["epoch_s"] }, pairs, { timezone: "Asia/Tokyo" });
  await assertConversions({ type: INSTANT_TYPE, formats: ["epoch_ms"] }, [["-1", "1969-12-31 23:59:59.999+00"]]);
  await assertConversions({ type: "TIMESTAMP", formats: ["epoch_us"] }, [
    ["1669905000000001", "2022-12-01 14:30:00.000001"],
  ]);
});

test("a time of day does not drop a date or an offset", () =>
  assertConversions("TIME", [
    ["9:30 pm", "21:30:00"],
    ["09:30:01.5", "09:30:01.5"],
    ...pairWithExpected(["09:30:00+02", "2022-01-01"], BAD),
  ]));

test("nested values are as strict as plain ones", async () => {
  await assertConversions("INTEGER[]", [
    ["[1, null, 2.0]", "[1, NULL, 2]"],
    ["[]", "[]"],
    ...pairWithExpected(["[1.5]", "1", "[1"], BAD),
  ]);
  await assertConversions('STRUCT("a b" DECIMAL(38,20), "c" DATE[])', [
    ['{"A_B": 0.12345678901234567891, "c": ["2022-01-02"]}', "{'a b': 0.12345678901234567891, 'c': [2022-01-02]}"],
    ['{"c": null}', "{'a b': NULL, 'c': NULL}"],
    ...pairWithExpected(['{"c": ["soon"]}', "[1]"], BAD),
  ]);
  await assertConversions("MAP(VARCHAR, INTEGER)", [
    ['{"a": 1}', "{a=1}"],
    ['{"a": 1.5}', BAD],
  ]);
  await assertConversions("JSON", [
    ['{"a": 1.10}', '{"a": 1.10}'],
    ["{", BAD],
  ]);
});

test("a computed column is exact, and a row on which it fails is bad", async () => {
  const { rows, bad } = await readFiles("a,b\n4,1\n3,1\n2,x\n,\n,1", {
    a: "INTEGER",
    b: "VARCHAR",
    half: { type: "INTEGER", sql: "a / 2 -- exact" },
    total: { type: "BIGINT", sql: "half + b::INTEGER" },
  });
  assert.equal(
    rows.map((row) => row.slice(2)),
    [
      ["2", "3"],
      [null, null],
      ["1", null],
      [null, null],
    ],
  );
  assert.is(bad.length, 2);
  assert.match(bad[0], 'line 3: column "half": "1.5" is not an INTEGER.');
  assert.match(bad[1], 'line 4: column "total": half + b::INTEGER fails');
});

test.run();

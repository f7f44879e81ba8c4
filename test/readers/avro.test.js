import { test } from "uvu";
import * as assert from "uvu/assert";
import { createAvroFile } from "../support/avro.js";
import { readFiles } from "./support.js";

const annotate = (type, logicalType, attributes) => ({ type, logicalType, ...attributes });

const USER_FIELDS = { id: "long", name: "string" };
const USER_COLUMNS = { id: "BIGINT", name: "VARCHAR" };
const USERS = Array.from({ length: 300 }, (_, id) => ({ id, name: `user é ${id}` }));

test("every record of every block is read, with each codec", async () => {
  for (const codec of ["null", "deflate", "snappy"]) {
    const { rows } = await readFiles(await createAvroFile(USER_FIELDS, USERS, { codec, blockSize: 500 }), USER_COLUMNS);
    assert.equal(
      rows,
      USERS.map(({ id, name }) => [String(id), name]),
      codec,
    );
  }
  assert.equal((await readFiles(await createAvroFile(USER_FIELDS, []), USER_COLUMNS)).rows, []);
});

test("each Avro type is read exactly", async () => {
  const cases = [
    ["long", 2n ** 63n - 1n, "BIGINT", "9223372036854775807"],
    ["long", -(2n ** 63n), "BIGINT", "-9223372036854775808"],
    ["float", 0.1, "DECIMAL(9,2)", "0.10"],
    ["double", Number.NaN, "DOUBLE", "nan"],
    ["boolean", true, "BOOLEAN", "true"],
    ["bytes", Buffer.of(0xff, 0x41), "BLOB", "\\xFFA"],
    ["bytes", Buffer.from("é"), "VARCHAR", "é"],
    ["string", "é", "BLOB", "\\xC3\\xA9"],
    [["null", "string"], null, "VARCHAR", null],
    [["null", "int", "string"], 7, "VARCHAR", "7"],
    [{ type: "enum", name: "Size", symbols: ["S", "M"] }, "M", "VARCHAR", "M"],
    [["null", "Size"], "S", "VARCHAR", "S"],
    [{ type: "array", items: "long" }, [2n ** 53n + 1n], "BIGINT[]", "[9007199254740993]"],
    [{ type: "map", values: "int" }, { a: 1 }, "JSON", '{"a":1}'],
    [annotate("bytes", "decimal", { precision: 4, scale: 3 }), Buffer.of(0xfb), "DECIMAL(4,3)", "-0.005"],
    [
      annotate("fixed", "decimal", { name: "Wide", size: 12, precision: 28, scale: 9 }),
      Buffer.from(1234567890123456789012345678n.toString(16).padStart(24, "0"), "hex"),
      "DECIMAL(38,9)",
      "1234567890123456789.012345678",
    ],
    [annotate("int", "date"), -1, "DATE", "1969-12-31"],
    [annotate("int", "time-millis"), 3_600_500, "TIME", "01:00:00.5"],
    [annotate("long", "timestamp-millis"), 1_709_287_200_000n, "TIMESTAMP", "2024-03-01 11:00:00"],
    [annotate("long", "timestamp-micros"), -1n, "TIMESTAMP", "1970-01-01 00:59:59.999999"],
    [annotate("long", "local-timestamp-micros"), 1_709_287_200_000_010n, "TIMESTAMP", "2024-03-01 10:00:00.00001"],
    [
      annotate("long", "local-timestamp-nanos"),
      1_709_287_200_000_000_001n,
      "TIMESTAMP_NS",
      "2024-03-01 10:00:00.000000001",
    ],
    [annotate("long", "unknown"), 5n, "BIGINT", "5"],
    [
      annotate("fixed", "uuid", { name: "Id", size: 16 }),
      Buffer.alloc(16, 0xab),
      "UUID",
      "abababab-abab-abab-abab-abababababab",
    ],
  ];
  const collect = (position) => Object.fromEntries(cases.map((entry, index) => [`c${index}`, entry[position]]));
  const file = await createAvroFile(collect(0), [collect(1)]);
  const { rows, bad } = await readFiles(file, collect(2), { timezone: "Europe/Paris" });
  assert.equal(bad, []);
  assert.equal(rows, [cases.map((entry) => entry[3])]);
});

test("a nested field is found although its record is null throughout the file", async () => {
  const user = ["null", { type: "record", name: "User", fields: [{ name: "userId", type: "int" }] }];
  const files = [null, { userId: 4 }].map((value) => createAvroFile({ user }, [{ user: value }]));
  const { rows } = await readFiles(await Promise.all(files), { id: { type: "INTEGER", fields: ["user.user_id"] } });
  assert.equal(rows, [[null], ["4"]]);
});

test("bytes that are not text make a bad row in a text column", async () => {
  const { bad } = await readFiles(await createAvroFile({ b: "bytes" }, [{ b: Buffer.of(0xff) }]), { b: "VARCHAR" });
  assert.match(bad[0], /^record 1: column "b": it has bytes that are not UTF-8/);
});

test("a damaged file or an unsupported codec is rejected whole", async () => {
  const getProblem = async (bytes, columns = USER_COLUMNS) => (await readFiles(bytes, columns)).problem;
  const file = await createAvroFile(USER_FIELDS, USERS, { codec: "snappy", blockSize: 500 });
  for (const length of [10, file.length - 40, file.length - 1])
    assert.match(await getProblem(file.subarray(0, length)), /Avro data is truncated or corrupt/);
  assert.match(await getProblem(file.with(-18, file.at(-18) ^ 1)), /a checksum is wrong/);
  assert.match(await getProblem(await createAvroFile(USER_FIELDS, USERS, { codec: "xz" })), /codec "xz"/);

  const list = await createAvroFile({ items: { type: "array", items: "int" } }, [{ items: [1, 1, 1, 1, 1, 1, 1] }]);
  list.set([0xfe, 0xff, 0xff, 0xff, 0xff, 0x7f], list.length - 25);
  assert.match(await getProblem(list, { items: "JSON" }), /a value exceeds its block/);
});

test.run();

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { initProject, openProject } from "../../src/index.ts";
import { createProjectDirectory, createTestProject, expectError, expectSuccess, toCsv } from "../support/project.js";

const getColumnTypes = async (project, table) =>
  (await project.check()).tables.find(({ name }) => name === table).columns.map(({ name, type }) => `${name} ${type}`);

test("a sample with irregular headers and values generates a project whose backfill loads those values", async () => {
  const [from, dir] = [join(createProjectDirectory(), "Web Orders 2024.csv"), createProjectDirectory()];
  writeFileSync(
    from,
    toCsv(
      "Orders report",
      "Order ID;Area;Prix (€);Placed At;hour;__x;2nd;Paid;When;Card;order id",
      "1;00501;1.234,50;31.01.2024 10:00;10;a;NA;yes;03/04/2022;12345678901234567890123;x",
      "2;12345;7,25;01.02.2024 11:30;11;b;0,125;no;04/05/2022;1;y",
    ),
  );
  assert.equal(await initProject(dir, { from }), [
    "landing/web_orders/Web Orders 2024.csv",
    ".gitignore",
    "fde.config.ts",
    "schemas/web_orders.ts",
  ]);
  const project = await openProject(dir);
  assert.equal(await getColumnTypes(project, "web_orders"), [
    "order_id BIGINT",
    "area VARCHAR",
    "prix DECIMAL(18,2)",
    "placed_at TIMESTAMP",
    "source_hour BIGINT",
    "x VARCHAR",
    "column_2nd DECIMAL(18,4)",
    "paid BOOLEAN",
    "when VARCHAR",
    "card VARCHAR",
    "order_id_2 VARCHAR",
  ]);
  assert.match(readFileSync(join(dir, "schemas/web_orders.ts"), "utf8"), /Left as text: .*day and month is in doubt/);
  await expectSuccess(project.backfill());
  assert.equal(await project.query("SELECT ds, area, prix::VARCHAR AS prix FROM web_orders ORDER BY ds"), [
    { ds: "2024-01-31", area: "00501", prix: "1234.50" },
    { ds: "2024-02-01", area: "12345", prix: "7.25" },
  ]);
});

test("snapshot and static tables are added to an existing project without copying their files", async () => {
  const users = [
    { id: 1, address: { zip: "10001" }, born: "1990-01-01", tags: ["a"] },
    { id: 2, address: null, born: "1991-01-01" },
  ];
  const project = await createTestProject({
    "in/users/2023-05-06.json.gz": gzipSync(JSON.stringify({ data: users })),
    "in/plans.tsv": toCsv("code\tname\tprice", "free\tFree\t0", "pro\tPro\t9.5"),
    "in/empty.csv": "",
  });
  const scaffoldTable = (file, name) => initProject(project.dir, { from: join(project.dir, "in", file), name });
  assert.equal(
    [await scaffoldTable("users/2023-05-06.json.gz"), await scaffoldTable("plans.tsv")],
    [["schemas/users.ts"], ["schemas/plans.ts"]],
  );
  assert.match((await expectError(scaffoldTable("plans.tsv"))).message, /"plans" already.*--name/);
  assert.match((await expectError(scaffoldTable("empty.csv"))).message, /no header/);
  assert.match(readFileSync(join(project.dir, "schemas/plans.ts"), "utf8"), /mode: "static",\s+key: "code"/);
  await expectSuccess(project.backfill());
  assert.equal(await project.rows("SELECT id, address_zip, born, tags::VARCHAR, ds FROM users ORDER BY id"), [
    [1, "10001", "1990-01-01", '["a"]', "2023-05-06"],
    [2, null, "1991-01-01", null, "2023-05-06"],
  ]);
  assert.equal(await project.rows("SELECT sum(price)::VARCHAR FROM plans"), [["9.50"]]);
});

test("the `name=value` directories of a sample become columns, and its glob matches their other values", async () => {
  const source = await createTestProject({ "sales/dt=2024-01-01/shop=7/part-0.csv": toCsv("qty", "1") });
  const dir = createProjectDirectory();
  const [copyPath] = await initProject(dir, { from: join(source.dir, "sales/dt=2024-01-01/shop=7/part-0.csv") });
  assert.is(copyPath, "landing/sales/dt=2024-01-01/shop=7/part-0.csv");
  assert.match(readFileSync(join(dir, "schemas/sales.ts"), "utf8"), 'files("landing/sales/dt=*/shop=*/*.csv")');
  const project = await openProject(dir);
  assert.equal(await getColumnTypes(project, "sales"), ["qty BIGINT", "dt DATE", "shop BIGINT"]);
  await expectSuccess(project.backfill());
  assert.equal(await project.query("SELECT ds::VARCHAR AS ds, shop::INT AS shop FROM sales"), [
    { ds: "2024-01-01", shop: 7 },
  ]);
});

test.run();

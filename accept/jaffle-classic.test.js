// The expected values are from dbt's documentation.

import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLazy } from "../src/util/concurrency.ts";
import { buildRealDataProject } from "./real.js";

const getBuiltProject = createLazy(() => buildRealDataProject("jaffle-classic"));
const queryRows = async (sql) => (await getBuiltProject()).queryRows(sql);

test("each month has the published orders and distinct customers", async () => {
  assert.equal(await queryRows("SELECT ds, orders, customers FROM orders_monthly ORDER BY ds"), [
    ["2018-01-01", 29, 24],
    ["2018-02-01", 27, 25],
    ["2018-03-01", 35, 31],
    ["2018-04-01", 8, 8],
  ]);
});

test("customers have the published lifetime values", async () => {
  assert.equal(await queryRows("SELECT id, dollars FROM customers WHERE id IN (1, 3, 94) ORDER BY id"), [
    [1, 33],
    [3, 65],
    [94, 24],
  ]);
});

test("every customer, order and payment counts once", async () => {
  assert.equal(await queryRows("SELECT count(*), sum(orders), sum(dollars) FROM customers"), [[100, 99, 1672]]);
});

test.run();

// Small tables that many tests share.
import { formatDay, toCsv } from "./project.js";

/** Events with an id, a time and an amount, from landing/sales/*.csv. */
export const defineSales = (options = "", fileOptions = "{}") =>
  `event("sales", { time: "at", columns: { id: "int", at: "timestamp", amount: "int" },
    source: files("landing/sales/*.csv", ${fileOptions}), ${options} })`;

/** Takes `[id, day, amount, time?]` for each row. */
export const createSalesFile = (...rows) =>
  toCsv(
    "id,at,amount",
    rows.map(([id, dayNumber, amount, time = "12:00"]) => `${id},${formatDay(dayNumber)} ${time}:00,${amount}`),
  );

/** A file for each of these days, with one sale whose id and amount are the day's number. */
export const createDailySalesFiles = (dayNumbers) =>
  Object.fromEntries(
    dayNumbers.map((dayNumber) => [
      `landing/sales/${formatDay(dayNumber)}.csv`,
      createSalesFile([dayNumber, dayNumber, dayNumber]),
    ]),
  );

export const totals = `model("totals", { grain: "day", sql: "SELECT count(*) AS n, sum(amount) AS total FROM sales" })`;

/** A model over `sales` with a column of each kind of type, and with unusual column names. */
export const allTypes = `model("types", { sql: \`SELECT [id] AS list, {'a': id, 'b': [{'c': 'x'}]} AS nested, MAP {'k': [id]} AS map,
  id::DECIMAL(38, 9) AS wide, id::DECIMAL(9, 2) AS narrow, "at", "at"::TIMESTAMPTZ AS zoned, "at"::DATE AS "a day",
  "at"::TIME AS "a.b,c", "at"::TIMESTAMP_NS AS nanos, md5('x')::UUID AS uuid, '{}'::JSON AS json, 'x'::BLOB AS "constructor",
  id::UBIGINT AS unsigned, id::TINYINT AS tiny, id / 3 AS ratio, id > 1 AS flag FROM sales\` })`;

export const cumulative = `model("cumulative", { columns: { total: "bigint" },
  sql: "SELECT coalesce((SELECT total FROM cumulative), 0) + coalesce((SELECT sum(amount) FROM sales), 0) AS total" })`;

/** An incremental entity, from landing/users/*.csv. */
export const defineUsers = (options = "") =>
  `entity("users", { mode: "incremental", key: "id", columns: { id: "int", plan: "varchar" },
    source: files("landing/users/*.csv", { onChange: "replace" }),
    changes: { columns: { op: "varchar", seq: "int", at: "date" }, time: "at", order: "seq", deleted: "op = 'd'" },
    ${options} })`;

/** Takes `[id, day, seq, plan]` for each change. No plan means a delete. */
export const createUsersFile = (...rows) =>
  toCsv(
    "id,plan,op,seq,at",
    rows.map(([id, dayNumber, seq, plan]) => `${id},${plan ?? ""},${plan ? "u" : "d"},${seq},${formatDay(dayNumber)}`),
  );

/** Daily dumps, from landing/stock/{ds}.csv. */
export const defineStock = (options = "") =>
  `entity("stock", { mode: "snapshot", key: "id", columns: { id: "int", units: "int" },
    source: files("landing/stock/{ds}.csv"), ${options} })`;

export const createStockFile = (dayNumber, ...rows) => ({
  [`landing/stock/${formatDay(dayNumber)}.csv`]: toCsv("id,units", rows.map(String)),
});

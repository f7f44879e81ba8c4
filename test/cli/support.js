import { formatDay, toCsv, toSchemaFile } from "../support/project.js";

/** A time at which five days have closed. */
export const NOW = ["--now", formatDay(6)];

export const createOrdersFile = (dayNumber, amount) => toCsv("at,amount", `${formatDay(dayNumber)} 12:00:00,${amount}`);

/** Three days of orders, and their totals. */
export const ORDERS = {
  "schemas/orders.ts": toSchemaFile(
    'event("orders", { time: "at", columns: { at: "timestamp", amount: "int" }, source: files("landing/*.csv") })',
  ),
  "schemas/totals.sql": "SELECT sum(amount) AS total FROM orders",
  "landing/1.csv": createOrdersFile(1, 10),
  "landing/2.csv": createOrdersFile(2, 20),
  "landing/3.csv": createOrdersFile(3, 30),
};

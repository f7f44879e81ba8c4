import { aggregate, derive, drop, model, rename, rollup } from "fde";

export const orders = model("orders", {
  from: "raw_orders",
  stages: [
    rename({ order_id: "id", customer_id: "user_id" }),
    rollup("raw_payments", { on: "order_id", columns: { cents: "sum(amount)" } }),
    derive({ dollars: "cents * 0.01" }),
    drop("cents"),
  ],
});

export const ordersMonthly = model("orders_monthly", {
  from: "orders",
  grain: "month",
  stages: [aggregate({ columns: { orders: "count(*)", customers: "count(DISTINCT customer_id)" } })],
});

export const customers = model("customers", {
  from: "raw_customers",
  stages: [rollup("orders", { on: { customer_id: "id" }, columns: { orders: "count(*)", dollars: "sum(dollars)" } })],
});

import { aggregate, derive, lookup, model } from "fde";

// A model is written for one partition: here `orders` is one day's orders. Expressions are DuckDB SQL.
// After an edit, `fde backfill --dry-run` says what would change, and `fde backfill` applies it to history.
export const revenueDaily = model("revenue_daily", {
  from: "orders",
  stages: [
    lookup("products", { on: "product_id", columns: ["category", "price"] }),
    derive({ amount: "quantity * price" }),
    aggregate({ by: "category", columns: { orders: "count(*)", revenue: "sum(amount)" } }),
  ],
});

// Every table exported from schemas/**/*.ts is in the project, and so is every .sql file there.
import { entity, event, files } from "fde";

// An event is something that happened. Each row goes to the day in its `time` column, whichever file contains it.
// Try it: add an order for 2024-01-01 to any of the files and run `fde run`. Only what depends on that day is rebuilt.
export const orders = event("orders", {
  time: "ordered_at",
  columns: { order_id: "bigint", product_id: "bigint", quantity: "integer", ordered_at: "timestamp" },
  source: files("landing/orders/*.csv"),
  // The sample stops here. Remove this for a live source: later days are then built as their orders arrive.
  end: "2024-01-03",
});

// An entity is something that exists. A static one has a single version for all time.
export const products = entity("products", {
  mode: "static",
  key: "product_id",
  columns: { product_id: "bigint", name: "varchar", category: "varchar", price: "decimal(12,2)" },
  source: files("landing/products.csv"),
});

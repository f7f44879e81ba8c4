import { entity, event, files } from "fde";

export const rawCustomers = entity("raw_customers", {
  mode: "static",
  key: "id",
  columns: { id: "integer", first_name: "varchar", last_name: "varchar" },
  source: files("landing/raw_customers.csv"),
});

export const rawOrders = event("raw_orders", {
  time: "order_date",
  key: "id",
  // The last order is on 9 April. Setting `end` lets that month close.
  end: "2018-04-30",
  columns: { id: "integer", user_id: "integer", order_date: "date", status: "varchar" },
  source: files("landing/raw_orders.csv"),
});

export const rawPayments = entity("raw_payments", {
  mode: "static",
  key: "id",
  columns: { id: "integer", order_id: "integer", payment_method: "varchar", amount: "integer" },
  source: files("landing/raw_payments.csv"),
});

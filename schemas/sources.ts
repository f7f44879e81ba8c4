// The source tables of a small subscription business. `npm start` writes these files.
import { entity, event, files } from "fde";

export const countries = entity("countries", {
  description: "Reference data. Editing it restates whatever reads it.",
  mode: "static",
  key: "country_code",
  columns: { country_code: "varchar", country: "varchar", region: "varchar", usd_rate: "decimal(8,4)" },
  source: files("landing/countries.csv"),
});

export const user = entity("user", {
  description: "The state of every user at the end of each day, merged from a first dump and a log of changes.",
  mode: "incremental",
  key: "user_id",
  columns: { user_id: "bigint", country_code: "varchar", plan: "varchar", seats: "integer", mrr: "decimal(12,2)" },
  bootstrap: files("landing/users.csv"),
  source: files("landing/user_changes/{ds}.csv"),
  changes: {
    columns: { op: "varchar", changed_at: "timestamp" },
    time: "changed_at",
    deleted: "op = 'delete'",
  },
});

export const userActivity = event("user_activity", {
  description: "What users did, by the hour in which they did it.",
  grain: "hour",
  time: "event_timestamp",
  columns: {
    user_id: "bigint",
    activity_type: "varchar",
    platform: { type: "varchar", field: "device.platform" },
    event_timestamp: { type: "timestamp", field: "ts", format: "epoch_ms" },
  },
  source: files("landing/activity/{ds}.jsonl.gz"),
});

export const bookings = event("bookings", {
  description: "Payments, in the user's own currency. One that is delivered twice counts once.",
  time: "booked_at",
  key: "booking_id",
  columns: {
    booking_id: "bigint",
    user_id: "bigint",
    country_code: "varchar",
    amount: "decimal(12,2)",
    booked_at: "timestamp",
  },
  source: files("landing/bookings/*.csv"),
});

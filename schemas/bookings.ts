import { aggregate, derive, lookup, model } from "fde";

/** Stages are values, so a step that several models need is a function. */
const inDollars = (column: string) => [
  lookup("countries", { on: "country_code", columns: ["region", "usd_rate"] }),
  derive({ [`${column}_usd`]: `round(${column} * usd_rate, 2)` }),
];

export const bookingsDaily = model("bookings_daily", {
  description: "Each day's bookings, under the plan that the user had at the end of that day.",
  from: "bookings",
  stages: [
    inDollars("amount"),
    lookup("user", { on: "user_id", columns: ["plan"] }),
    aggregate({ by: ["region", "plan"], columns: { bookings: "count(*)", amount_usd: "sum(amount_usd)" } }),
  ],
});

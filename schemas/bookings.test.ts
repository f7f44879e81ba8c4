import { test } from "fde";

export const runningTotals = test("totals are in dollars, and carry over a day without bookings", {
  table: "bookings_to_date",
  given: {
    countries: [{ country_code: "FR", region: "EMEA", usd_rate: 1.05 }],
    user: [{ user_id: 1, plan: "team" }],
    bookings: [
      { user_id: 1, country_code: "FR", amount: 100, booked_at: "2022-12-01 09:00" },
      { user_id: 1, country_code: "FR", amount: 20, booked_at: "2022-12-03 17:30" },
    ],
  },
  expect: [
    { ds: "2022-12-01", region: "EMEA", bookings: 1, amount_usd: 105 },
    { ds: "2022-12-02", region: "EMEA", bookings: 1, amount_usd: 105 },
    { ds: "2022-12-03", region: "EMEA", bookings: 2, amount_usd: 126 },
  ],
});

/* fde
description: Running totals. A late booking repairs its own day and every day after it.
columns:
  region: varchar
  bookings: bigint
  amount_usd: decimal(18,2)
*/
-- A model's own name means its previous partition, which is empty on the first day.
WITH yesterday_and_today AS (
  SELECT region, bookings, amount_usd FROM bookings_to_date
  UNION ALL
  SELECT region, bookings, amount_usd FROM bookings_daily
)
SELECT region, sum(bookings) AS bookings, sum(amount_usd) AS amount_usd
FROM yesterday_and_today
GROUP BY region

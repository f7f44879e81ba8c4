/* fde
ranges:
  revenue_daily: { before: 6d }
*/
-- A .sql file is a model named after the file. With the range above, `revenue_daily` is this day and the six before.
SELECT category, sum(revenue) AS revenue
FROM revenue_daily
GROUP BY category

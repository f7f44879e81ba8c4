-- A second version, built beside the first: it also says how much of the revenue comes from dormant customers.
SELECT
  plan,
  count(*) AS customers,
  sum(mrr) * 12 AS arr,
  coalesce(sum(mrr) FILTER (is_dormant), 0) * 12 AS arr_at_risk
FROM user_engagement
WHERE mrr > 0
GROUP BY plan

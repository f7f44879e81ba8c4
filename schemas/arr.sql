-- Annual recurring revenue. A model is written for one day, so `user` is that day's snapshot.
SELECT plan, count(*) AS customers, sum(mrr) * 12 AS arr
FROM user
WHERE mrr > 0
GROUP BY plan

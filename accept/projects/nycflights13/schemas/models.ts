import { aggregate, filter, lookup, model } from "fde";

export const daily = model("daily", {
  from: "flights",
  stages: [
    aggregate({
      by: ["year", "month", "day"],
      columns: { flights: "count(*)", arr_delay: "avg(arr_delay)", dep_delay: "avg(dep_delay)" },
    }),
  ],
});

export const badDays = model("bad_days", { from: "daily", stages: [filter("arr_delay > 30 OR dep_delay > 30")] });

export const destinations = model("destinations", {
  from: "flights",
  grain: "all",
  stages: [
    // As in dplyr's n_distinct, an unknown plane counts as one more.
    aggregate({ by: "dest", columns: { planes: "count(DISTINCT coalesce(tailnum, ''))", flights: "count(*)" } }),
  ],
});

export const airlinesMonthly = model("airlines_monthly", {
  from: "flights",
  grain: "month",
  stages: [
    lookup("airlines", { on: "carrier", columns: { airline: "name" } }),
    aggregate({ by: "airline", columns: { flights: "count(*)", timed: "count(dep_delay)", delay: "sum(dep_delay)" } }),
  ],
});

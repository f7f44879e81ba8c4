import { derive, model, rollup } from "fde";

export const userEngagement = model("user_engagement", {
  description: "Each user with their activity in the week that ends on this day.",
  from: "user",
  ranges: { user_activity: { before: "6d" } },
  stages: [
    rollup("user_activity", {
      on: "user_id",
      columns: { events_7d: "count(*)", active_days_7d: "count(DISTINCT ds)", last_seen: "max(event_timestamp)" },
    }),
    derive({ is_dormant: "events_7d = 0" }),
  ],
});

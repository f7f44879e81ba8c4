import { defineConfig } from "fde";

export default defineConfig({
  // The first day of history.
  start: "2024-01-01",
  // A directory, or "s3://bucket/prefix".
  lake: "./lake",
  // The time zone that defines day boundaries.
  timezone: "UTC",
});

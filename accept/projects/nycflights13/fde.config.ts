import { defineConfig } from "fde";

export default defineConfig({ start: "2013-01-01", timezone: "America/New_York" });

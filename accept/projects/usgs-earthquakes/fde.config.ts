import { defineConfig } from "fde";

export default defineConfig({ start: "2018-01-31" });

import { defineConfig } from "fde";

export default defineConfig({ start: "2020-05-13" });

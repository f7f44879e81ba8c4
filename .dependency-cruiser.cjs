// Each folder of src/ may import only from those before it.
const layers = [
  "base",
  "time",
  "define",
  "load",
  "store",
  "engine",
  "compile",
  "read",
  "lake",
  "query",
  "ingest",
  "plan",
  "run",
  "publish",
  "project",
  "temporal",
  "ui",
  "cli",
];

// A session hands its batches to workers where its config says so, and loads that code only then.
const SESSION = "^src/project/session\\.ts$";

module.exports = {
  forbidden: [
    ...layers.slice(0, -1).map((layer, index) => ({
      name: `${layer}-imports-only-earlier-layers`,
      severity: "error",
      from: { path: `^src/${layer}/`, pathNot: SESSION },
      to: { path: `^src/((${layers.slice(index + 1).join("|")})/|index)` },
    })),
    {
      name: "a-session-reaches-only-the-crew",
      severity: "error",
      from: { path: SESSION },
      to: {
        path: `^src/((${layers.slice(layers.indexOf("project") + 1).join("|")})/|index)`,
        pathNot: "temporal/crew",
      },
    },
    {
      name: "only-temporal-imports-its-sdk",
      severity: "error",
      from: { path: "^src/(?!temporal/(bundle|dispatch|line|serve|workflows))" },
      to: { path: "@temporalio/" },
    },
    {
      name: "every-folder-is-a-layer",
      severity: "error",
      from: {},
      to: { path: `^src/(?!(${layers.join("|")})/)[^/]+/` },
    },
    {
      name: "only-engine-imports-duckdb",
      severity: "error",
      from: { path: "^src/(?!engine/)" },
      to: { path: "@duckdb/" },
    },
    {
      name: "no-cycles",
      severity: "error",
      from: {},
      to: { circular: true, viaOnly: { dependencyTypesNot: ["type-only"] } },
    },
  ],
  options: { doNotFollow: { path: "node_modules" }, tsPreCompilationDeps: true },
};

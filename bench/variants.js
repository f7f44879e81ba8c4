// Times the small shop with other landing file formats, and with its lake on MinIO.
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { importTestSupport, printHeading, printResult, timeDuckDb, writeFiles } from "./measure.js";
import { createShopProject, generateShop, timeShopSteps } from "./shop.js";

function timeShopWithFormat(format) {
  const dataDirectory = generateShop("--size", "small");
  const files = readdirSync(dataDirectory, { recursive: true }).filter((name) => name.endsWith(".parquet"));
  const paths = files.map((name) => join(dataDirectory, name));
  timeDuckDb(paths.map((path) => `COPY (FROM '${path}') TO '${path.replace(/parquet$/, format)}'`).join(";"));
  for (const path of paths) rmSync(path);
  const projectDirectory = createShopProject(dataDirectory);
  const sources = readFileSync(join(projectDirectory, "schemas/sources.ts"), "utf8").replace(
    "*.parquet",
    `*.${format}`,
  );
  return timeShopSteps(writeFiles(projectDirectory, { "schemas/sources.ts": sources }), dataDirectory);
}

export async function benchmarkVariants() {
  const dataDirectory = generateShop("--size", "small");
  const baseline = timeShopSteps(createShopProject(dataDirectory), dataDirectory);
  const printComparison = (title, times) => {
    printHeading(`The small shop ${title}. Ratios are to Parquet events and a lake on disk.`);
    for (const [step, time] of Object.entries(times)) printResult(step, time, baseline[step]);
  };
  printComparison("with CSV events", timeShopWithFormat("csv"));
  printComparison("with JSON Lines events", timeShopWithFormat("jsonl"));
  const minio = await (await importTestSupport("minio")).startMinio();
  if (!minio) return console.log("\nskipped: the shop on MinIO (no MinIO)");
  try {
    Object.assign(process.env, minio.env);
    printComparison(
      "on MinIO, on the same cores",
      timeShopSteps(createShopProject(dataDirectory), dataDirectory, "--lake", `s3://${await minio.newBucket()}/lake`),
    );
  } finally {
    await minio.stop();
  }
}

// Measures the time to render the page's two largest views.
import { launchChromium, startUi } from "../test/support/browser.js";
import { buildRowsSql, COLUMNS, createProject, defineEvents, writeLandingFile } from "./events.js";
import { getMedian, printHeading, printResult, timeCli } from "./measure.js";

const ONE_SECOND = { seconds: 1 };

/** Creates and builds a project with one event in every hour of `dayCount` days. */
function buildProject(grain, dayCount, models) {
  const projectDirectory = createProject([defineEvents("*.parquet", COLUMNS, grain), ...models]);
  writeLandingFile(projectDirectory, "a.parquet", buildRowsSql(dayCount * 24, dayCount));
  timeCli(projectDirectory, "backfill");
  return projectDirectory;
}

/** Defines ten layers of thirty models. Each reads the previous layer, and every second one also reads up to two back. */
const defineLayeredModels = () =>
  Array.from({ length: 299 }, (_, n) => {
    const getUpstreamTable = (layers, salt) =>
      n < 30 * layers ? "e" : `m${30 * (Math.floor(n / 30) - layers) + ((n + salt) % 30)}`;
    const unionStage = n % 2 === 0 && n >= 30 ? `union("${getUpstreamTable(n % 8 === 0 ? 2 : 1, 1 + (n % 7))}")` : "";
    return `model("m${n}", { from: "${getUpstreamTable(1, 0)}", stages: [${unionStage}] })`;
  });

/** Times a new tab from navigation to the frame after `count` elements match `selector`. */
async function timeRender(browser, url, selector, count) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  await page.goto(url, { waitUntil: "commit" });
  await page.waitForFunction(
    ([elementSelector, expectedCount]) => document.querySelectorAll(elementSelector).length >= expectedCount,
    [selector, count],
  );
  const waitForPaint = () =>
    new Promise((resolve) => requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))));
  const seconds = (await page.evaluate(waitForPaint)) / 1000;
  await page.close();
  return { seconds };
}

export async function benchmarkUi() {
  printHeading("The page of fde ui, from navigation. Ratios are to one second. At first the server is still planning.");
  const views = [
    ["26,304 hours", buildProject("hour", 1096, []), "#/tables/e", "canvas", 36],
    ["300 tables", buildProject("day", 3, defineLayeredModels()), "#/graph", ".node", 300],
  ];
  const browser = await launchChromium();
  for (const [name, projectDirectory, address, ...expectedElements] of views) {
    const { url, stop } = await startUi(projectDirectory);
    const timeView = () => timeRender(browser, url + address, ...expectedElements);
    printResult(`${name}: as the server starts`, await timeView());
    printResult(name, getMedian([await timeView(), await timeView(), await timeView()]), ONE_SECOND, 1);
    await stop();
  }
  await browser.close();
}

import { test } from "uvu";
import * as assert from "uvu/assert";
import { chromiumPath, launchChromium, startUi } from "../support/browser.js";
import { createTestProject, toCsv, toSchemaFile } from "../support/project.js";
import { withServer } from "../support/server.js";
import { NOW } from "./support.js";

const HTML_PAYLOAD = "<img src=x onerror=alert(1)>";
const TOKEN = "a-token-for-the-tests";

const TABLES = [
  `event("orders", { description: "${HTML_PAYLOAD}", tags: ["${HTML_PAYLOAD}"], grain: "hour", time: "at", source: files("landing/*.csv"),
    columns: { at: "timestamp", paid: "decimal(12,2)", "${HTML_PAYLOAD}": { type: "varchar", field: "note", description: "</td>${HTML_PAYLOAD}" } } })`,
  `model("sales", { from: "orders", grain: "day", assertions: { rows: { "${HTML_PAYLOAD}": "total >= 0" } },
    stages: [rename({ note: "${HTML_PAYLOAD}" }), aggregate({ by: ["note"], columns: { total: "sum(paid)" } })] })`,
  `model("sales_v2", { sql: \`SELECT "${HTML_PAYLOAD}" AS note, sum(paid) AS total FROM orders WHERE paid < 50 GROUP BY ALL\` })`,
];

/** A model that blocks its run while a file named `hold` exists. */
const BLOCKING_MODEL = `model("blocking", { from: "sales", stages: [map({ version: "1", reads: "total", columns: { n: "integer" }, fn: async () => {
  while ((await import("node:fs")).existsSync(import.meta.dirname + "/hold")) await new Promise((resolve) => setTimeout(resolve, 50));
  return { n: 1 };
} })] })`;

const createOrdersFile = (...lines) => toCsv("at,paid,note", lines);

async function startFixture() {
  const project = await createTestProject(
    {
      "schemas/tables.ts": toSchemaFile(...TABLES),
      [`landing/${HTML_PAYLOAD}.csv`]: createOrdersFile(
        `2024-01-01 10:00,5,${HTML_PAYLOAD}`,
        `2024-01-01 10:30,70,${HTML_PAYLOAD}`,
      ),
      "landing/more.csv": createOrdersFile("2024-01-02 03:00,8,b", "2024-01-03 23:00,9,c"),
      "landing/bad.csv": createOrdersFile(`2024-01-03 05:00,${HTML_PAYLOAD},d`),
    },
    { now: NOW },
  );
  await project.backfill();
  project.write({ "landing/late.csv": createOrdersFile("2024-01-02 07:00,1,b") });
  const [ui, browser] = await Promise.all([
    startUi(project.dir, ["--now", NOW], { FDE_UI_TOKEN: TOKEN }),
    launchChromium(),
  ]);
  const page = await browser.newPage({
    viewport: { width: 1280, height: 800 },
    permissions: ["clipboard-read", "clipboard-write"],
  });
  const { origin } = new URL(ui.url);
  const violations = [];
  page.on("pageerror", (error) => violations.push(error.message));
  page.on("dialog", (dialog) => violations.push(dialog.message()));
  page.on("console", (line) => /Security Policy|Trusted/.test(line.text()) && violations.push(line.text()));
  page.on(
    "request",
    (request) =>
      /^\/(|main\.\w+|icon\.svg|api\/\w+)$/.test(request.url().replace(origin, "")) || violations.push(request.url()),
  );
  await page.goto(ui.url);
  await page.locator(".node").first().waitFor();
  return {
    project,
    page,
    violations,
    openRoute: (address) => page.goto(`${origin}/#/${address}`),
    /** Waits until the elements that match `selector` have the `expected` texts, with white space collapsed. */
    async expectTexts(selector, ...expected) {
      const readTexts = (elements) =>
        // biome-ignore lint/performance/useDomNodeTextContent: innerText is the visible text, with table cells separated
        elements.map((element) => (element.innerText ?? element.ariaLabel).replace(/\s+/g, " ").trim());
      const resolveMatch = (text, index) =>
        expected[index] instanceof RegExp && expected[index].test(text) ? expected[index] : text;
      let texts;
      for (let attempt = 0; attempt < 300; attempt++, await page.waitForTimeout(100)) {
        texts = (await page.$$eval(selector, readTexts)).map(resolveMatch);
        if (texts.length === expected.length && texts.every((text, index) => text === expected[index])) return;
      }
      assert.equal(texts.map(String), expected.map(String), selector);
    },
    stop: () => Promise.all([browser.close(), ui.stop()]),
  };
}

const withPage = withServer(test, { name: "Chromium", isInstalled: () => chromiumPath, start: startFixture });

/** Defines a page test, which also asserts that user text was not parsed as HTML and that no other URL was requested. */
const definePageTest = (title, body) =>
  withPage(title, async (fixture) => {
    await body(fixture);
    assert.equal([fixture.violations.splice(0), await fixture.page.locator("img[src=x]").count()], [[], 0]);
  });

// A calendar of one month has cells of 20 pixels, offset by its labels.
const getCellCenter = (day, hour) => ({ x: 20 + day * 20 - 10, y: 16 + hour * 20 + 10 });

const buildSectionSelector = (title, descendant) => `section[aria-label="${title}"] ${descendant}`;

definePageTest(
  "the graph shows each table's state, and selecting a column highlights only its lineage",
  async ({ page, expectTexts }) => {
    assert.not.match(page.url(), TOKEN);
    await expectTexts(".node", "orders: event · 1 failed", "sales: model · 1 blocked", "sales_v2: model · 1 blocked");
    await page.click('.node[aria-label^="sales:"]');
    await page.click(buildSectionSelector("Columns", "a:text-is('note')"));
    await expectTexts(".node:not(.dim)", `orders: ${HTML_PAYLOAD}`, "sales: note");
    await expectTexts(buildSectionSelector("Made from", "a"), `orders.${HTML_PAYLOAD}`);
    assert.is(await page.locator(".edge.highlighted").count(), 1);
    await page.goBack();
    await expectTexts(".node:not(.dim)", "orders: event · 1 failed", "sales: model · 1 blocked");
  },
);

definePageTest(
  "a click on the calendar opens that partition, with its files and rows",
  async ({ page, openRoute, expectTexts }) => {
    await openRoute("tables/orders");
    await expectTexts(".page > p:not([class]), .page .tag", HTML_PAYLOAD, HTML_PAYLOAD);
    await expectTexts(".state-counts .badge", "70 fresh", "1 stale", "60 waiting", "1 failed");
    const readCellColors = () =>
      page.$eval(
        "canvas",
        (canvas, points) => points.map(({ x, y }) => String(canvas.getContext("2d").getImageData(x - 7, y, 1, 1).data)),
        [getCellCenter(1, 10), getCellCenter(1, 11), getCellCenter(2, 3), getCellCenter(2, 7), getCellCenter(3, 5)],
      );
    assert.is(new Set(await readCellColors()).size, 3, "fresh thrice, stale and failed");
    await page.click(".switch :text('Rows')");
    await expectTexts(".state-counts .muted", "median 1");
    assert.is(new Set((await readCellColors()).slice(0, 3)).size, 3, "two rows, none and one");
    const lightColors = await readCellColors();
    await page.click("[aria-label='Switch to the dark theme']");
    await page.waitForSelector("[aria-label='Switch to the light theme']");
    assert.is.not((await readCellColors())[0], lightColors[0]);

    await page.click("canvas", { position: getCellCenter(1, 10) });
    await expectTexts(".panel h2", "2024-01-01T10");
    await expectTexts(buildSectionSelector("Landing files", "tbody tr"), `landing/${HTML_PAYLOAD}.csv orders 2`);
    await expectTexts(
      buildSectionSelector("Sample", "tr"),
      `at timestamp paid decimal(12,2) ${HTML_PAYLOAD} varchar`,
      `2024-01-01 10:00:00 5.00 ${HTML_PAYLOAD}`,
      `2024-01-01 10:30:00 70.00 ${HTML_PAYLOAD}`,
    );
  },
);

definePageTest("dragging over the calendar selects a range of hours", async ({ page, openRoute, expectTexts }) => {
  await openRoute("tables/orders");
  await expectTexts(".panel");
  await page.dragAndDrop("canvas", "canvas", {
    sourcePosition: getCellCenter(2, 9),
    targetPosition: getCellCenter(1, 22),
  });
  await expectTexts(".command code", `fde backfill orders --from 2024-01-01T22 --to 2024-01-02T09 --now ${NOW}`);
});

definePageTest("a partition says why it is stale or failed, and what it reads", async ({ openRoute, expectTexts }) => {
  await openRoute("tables/sales?at=2024-01-02");
  await expectTexts(buildSectionSelector("Why", "li li"), "landing/late.csv landed with 1 row for it");
  await expectTexts(
    buildSectionSelector("Inputs", "tbody tr"),
    "orders 2024-01-02T00 to 2024-01-02T23 23 fresh 1 stale",
  );
  await expectTexts(
    buildSectionSelector("Landing files", "tbody tr"),
    "landing/late.csv orders 1",
    "landing/more.csv orders 1",
  );
  await openRoute("tables/orders?at=2024-01-03T05");
  await expectTexts(".panel .failure", /^landing\/bad.csv: line 2: column "paid": "<img src=x onerror=alert\(1\)>"/);
});

definePageTest(
  "the keyboard selects a range, whose backfill is previewed with its command",
  async ({ page, openRoute, expectTexts }) => {
    await openRoute("tables/sales");
    await expectTexts(".state-counts .badge", "1 fresh", "1 stale", "2 waiting", "1 blocked");
    await page.focus(".switch a:last-child");
    for (const key of ["Tab", "Home", "Shift+ArrowRight"]) await page.keyboard.press(key);
    await expectTexts(".readout", "2024-01-02 is stale, with 1 row");
    await page.keyboard.press("Enter");
    await expectTexts(".panel > p", "It would build 1 partition, and up to 2 more if their inputs change.");
    await page.click(".command button");
    await expectTexts(".command button", "Copied");
    const copied = await page.evaluate(() => navigator.clipboard.readText());
    assert.is(copied, `fde backfill sales --from 2024-01-01 --to 2024-01-02 --now ${NOW}`);
  },
);

definePageTest(
  "a definition shows its schema, stages, assertions and compiled SQL",
  async ({ openRoute, expectTexts }) => {
    await openRoute("tables/sales?tab=definition");
    await expectTexts(
      buildSectionSelector("Stages", "li"),
      "from orders",
      `rename note ${HTML_PAYLOAD}`,
      "aggregate by note total sum(paid)",
    );
    await expectTexts(buildSectionSelector("Assertions", "li"), `rows ${HTML_PAYLOAD} condition total >= 0`);
    await expectTexts(buildSectionSelector("Compiled SQL", "pre"), /"<img src=x onerror=alert\(1\)>".*sum\(paid\)/);
    await openRoute("tables/orders?tab=definition");
    await expectTexts(
      buildSectionSelector("Schema", "tbody tr"),
      "at timestamp",
      "paid decimal(12,2)",
      `${HTML_PAYLOAD} varchar </td>${HTML_PAYLOAD}`,
    );
  },
);

definePageTest(
  "two versions are compared by a metric over time, and row by row",
  async ({ page, openRoute, expectTexts }) => {
    await openRoute("compare");
    await expectTexts(".pairs tbody tr", `2024-01-01 changed ${HTML_PAYLOAD} 75.00 ${HTML_PAYLOAD} 5.00`);
    await expectTexts(".pairs del, .pairs ins", "75.00", "5.00");
    await expectTexts(".chart output", "sales 8.00 sales_v2 8.00 2024-01-02");
    await page.press(".chart input", "ArrowLeft");
    await expectTexts(".chart output", "sales 75.00 sales_v2 5.00 2024-01-01");
    await page.selectOption("select", "number of rows");
    await expectTexts(".legend", "sales 1", "sales_v2 1");
  },
);

definePageTest("the console shows rows, and errors", async ({ page, openRoute, expectTexts }) => {
  await openRoute("sql");
  await page.fill("textarea", "SELECT note, total, NULL AS x FROM sales WHERE total > 10");
  await page.keyboard.press("Control+Enter");
  await expectTexts(".data tbody tr", `${HTML_PAYLOAD} 75.00 NULL`);
  await page.fill("textarea", `FROM "${HTML_PAYLOAD}"`);
  await page.click("button:text('Run')");
  await expectTexts(".failure", /^The lake has no table "<img src=x/);
});

definePageTest(
  "an invalid edit shows its errors, and fixing it restores the page",
  async ({ project, openRoute, expectTexts }) => {
    await openRoute("graph");
    project.write({ "schemas/blocking.ts": `throw new Error("${HTML_PAYLOAD}");` });
    await expectTexts("main .failure", `schemas/blocking.ts ${HTML_PAYLOAD}`);
    project.write({ "schemas/blocking.ts": toSchemaFile(BLOCKING_MODEL), "schemas/hold": "" });
    await expectTexts(".graph h1", "4 tables");
  },
);

definePageTest(
  "another process's backfill is shown while it runs, and its commit afterwards",
  async ({ project, openRoute, expectTexts }) => {
    await openRoute("runs");
    await expectTexts(".history summary", /^failed .* backfill 75 built .* commit 1$/);
    project.write({ "landing/bad.csv": createOrdersFile("2024-01-03 05:00,2,d") });
    const backfillResult = project.cli("backfill", "--now", NOW);
    await expectTexts(buildSectionSelector("Running now", "tbody tr"), "orders 2 2", "sales 2 3", "sales_v2 2 3");
    await openRoute("tables/sales");
    await expectTexts(".state-counts .badge", "1 fresh", "2 built", "2 waiting");
    project.write({ "schemas/hold": null });
    assert.is((await backfillResult).status, 0);
    await expectTexts(".state-counts .badge", "3 fresh", "2 waiting");
    await openRoute("runs");
    await expectTexts(".running");
    await expectTexts(".history summary", /^ok .* backfill 9 built .* commit 2$/, /commit 1$/);
    await expectTexts(".commits > li > b", "2", "1");
  },
);

definePageTest(
  "a run that only fails shows its errors, and no table of zeros",
  async ({ project, openRoute, expectTexts }) => {
    project.write({ "landing/worse.csv": createOrdersFile("2024-01-01 05:00,lots,d") });
    await project.run();
    await openRoute("runs");
    await expectTexts("details:first-child .muted:text('built')", "It built nothing.");
    await expectTexts(".commits > li:first-child p", "No partition changed.");
  },
);

test.run();

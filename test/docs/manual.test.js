// Extracts the examples from the manual's pages, and runs them as a reader would.

import { execFile } from "node:child_process";
import { existsSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { CLI, REPO } from "../support/command.js";
import { writeFile } from "../support/directories.js";
import { createProjectDirectory, runCli } from "../support/project.js";

const PAGES = ["README.md", ...readdirSync(join(REPO, "docs")).map((name) => `docs/${name}`)].filter((name) =>
  name.endsWith(".md"),
);
const readPage = (page) => readFileSync(join(REPO, page), "utf8");
const execFileAsync = promisify(execFile);

/** Lists the fenced code blocks of `page`. `file` is the path in a block's first-line comment, if it has one. */
const listCodeBlocks = (page) =>
  [...readPage(page).matchAll(/^```(\w*)\n((?:\/\/|--) (\S+\.\w+)\n)?(.*?)^```/gms)].map(([, kind, , file, text]) => ({
    kind,
    file,
    text,
  }));

/** Writes the files and runs the commands of `blocks` in order. A `text` block must occur in the preceding output. */
async function runCodeBlocks(blocks) {
  const directory = createProjectDirectory();
  // Replace npx, which would take as long as the command. Installation has its own test.
  const prelude = `npx() { shift; "$0" "${CLI}" "$@"; }; exec 2>&1\n`;
  let [cwd, output] = [directory, ""];
  for (const { kind, file, text } of blocks) {
    if (file) writeFile(join(cwd, file), text);
    else if (kind === "text") assert.match(output, text.trimEnd());
    else if (kind === "sh") {
      const script = `${prelude}${text.replace(/^npm .*$/gm, "")}\npwd`;
      output = (await execFileAsync("bash", ["-ec", script, process.execPath], { cwd })).stdout;
      cwd = output.trimEnd().split("\n").at(-1);
    }
  }
  return output;
}

test("the tutorial's commands print the documented output", async () => {
  const blocks = listCodeBlocks("docs/tutorial.md");
  assert.is(blocks.filter(({ kind }) => kind === "text").length, 6);
  await runCodeBlocks(blocks);
});

test("the README's commands build and query a new project", async () => {
  const output = await runCodeBlocks(listCodeBlocks("README.md").filter(({ kind }) => kind === "sh"));
  assert.match(output, /^coffee +2 +10\.10 +2024-01-03$/m);
});

test("every TypeScript example that imports fde type-checks, and the README's passes fde check", async () => {
  const directory = createProjectDirectory();
  const examples = PAGES.flatMap((page) =>
    listCodeBlocks(page).flatMap(({ kind, text }, index) =>
      kind === "ts" && /from "fde"/.test(text) ? [[page, index, text]] : [],
    ),
  );
  assert.ok(examples.length > 5);
  for (const [page, index, text] of examples) writeFile(join(directory, `${page}.${index}.mts`), text);
  symlinkSync(join(REPO, "node_modules"), join(directory, "node_modules"));
  const compilerOptions = {
    noEmit: true,
    rootDir: "/",
    noUnusedLocals: false,
    paths: { fde: [`${REPO}/src/index.ts`] },
  };
  writeFile(
    join(directory, "tsconfig.json"),
    JSON.stringify({ extends: `${REPO}/tsconfig.json`, compilerOptions, include: ["."] }),
  );
  const { stdout } = await execFileAsync(process.execPath, [
    `${REPO}/node_modules/typescript/bin/tsc`,
    "-p",
    directory,
  ]).catch((error) => error);
  assert.is(stdout, "");

  const { file, text } = listCodeBlocks("README.md").find((block) => block.file);
  writeFile(join(directory, file), text);
  writeFile(join(directory, "fde.config.ts"), 'export default { start: "2024-01-01" };');
  assert.is((await runCli(["-C", directory, "check"])).status, 0);
});

test("every link between pages targets an existing file and heading", () => {
  const slugifyHeading = (heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  const brokenLinks = PAGES.flatMap((page) =>
    [...readPage(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].flatMap(([link, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page;
      const listAnchors = () =>
        [...readPage(target).matchAll(/^#+ (.*)/gm)].map(([, heading]) => slugifyHeading(heading));
      return existsSync(join(REPO, target)) && (!anchor || listAnchors().includes(anchor)) ? [] : [`${page}: ${link}`];
    }),
  );
  assert.equal(brokenLinks, []);
});

test("every command has an example in its help, and a row in the reference", async () => {
  const { stdout } = await runCli(["--help"]);
  const commands = [...stdout.split("Commands:")[1].matchAll(/^ {2}(?!help|fde)(\w+)/gm)].map(([, name]) => name);
  assert.ok(commands.length > 20);
  for (const name of commands) {
    assert.match((await runCli([name, "--help"])).stdout, new RegExp(`Example:\\n .*fde ${name}`));
    assert.match(readPage("docs/cli.md"), new RegExp(`^\\| (\`[^|]*)?\`${name}\\b`, "m"));
  }
});

test("the changelog has an entry for the package's version", () => {
  assert.match(readPage("CHANGELOG.md"), `\n## ${JSON.parse(readPage("package.json")).version} `);
});

test.run();

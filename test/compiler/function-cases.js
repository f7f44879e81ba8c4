// Each case is top-level code, the expression that the `map` function returns, and further files. `$N` marks the value
// that a test edits, and `$U` an unrelated one.

export const createSchema = (topLevel, expression) => `import { derive, map, model } from "fde";
  import fs from "node:fs";
  ${topLevel}
  export const m = model("m", { from: "o", stages: [map({ reads: "v", columns: { x: "int" }, fn: async (row) => ({ x: ${expression} }) })] });
  const unusedHelper = () => "$U";
  export const other = model("other", { sql: "SELECT 1 AS x", description: unusedHelper() + process.env.FDE_UNRELATED });`;

export const createPackage = (name, code, manifest = {}, directory = `node_modules/${name}`) => ({
  [`${directory}/package.json`]: JSON.stringify({ name, version: "1.0.0", type: "module", main: "i.js", ...manifest }),
  [`${directory}/i.js`]: code,
});

/** Functions that release 0.1.0 covered completely, each with the hash that that release computed. */
export const COMPLETE_FUNCTIONS = {
  "no dependencies": ["befe796310f8ecf1919ef4839a74a5b8", "", "row.v * 2"],
  "built-in modules": [
    "d61611e06a69aaf02843a4e1f32243c3",
    `import { createHash } from "node:crypto"; import path from "node:path"; const salt = createHash("md5").update("a").digest("hex"); const label = path.join("a", "b");`,
    "createHash('md5').update(salt + path.sep).digest()[0]",
  ],
  "a start time and a cache": [
    "7c6116b8cf891fa3474da6a816638650",
    "const startedAt = Date.now(); const cache = new Map(); const get = (key) => cache.get(key) ?? cache.set(key, startedAt).get(key);",
    "get(row.v)",
  ],
  "top-level writes": [
    "ca28e0fa3b400f1c65572f18c35c9f11",
    "const rates = new Map(); rates.set('a', 7); let unit; const setUnit = (to) => { unit = to; }; setUnit(2);",
    "rates.get('a') * unit",
  ],
  "other tables that read its constants": [
    "196f273016f3d7567f43efef365661d3",
    `const CODES = ["a", "b"]; const rates = { a: 1 };
    const createModel = (code) => { const stages = []; stages.push(derive({ y: String(rates[code] ?? 0) })); return model(code, { from: "o", stages }); };
    export const models = CODES.map(createModel); const list = Object.keys(rates).sort().join();`,
    "rates[CODES[0]]",
  ],
  "another function that shares its cache": [
    "2d727cfe3d6381c4f664945fea06162b",
    `const cache = new Map(); const fill = (row) => { cache.set(row.v, 1); return { x: 1 }; };
    export const n = model("n", { from: "o", stages: [map({ reads: "v", columns: { x: "int" }, fn: fill }), map({ reads: "v", columns: { y: "int" }, fn: () => ({ y: cache.clear() }) })] });`,
    "cache.size",
  ],
  "a class": [
    "af9a73e4d6ded08f0d16844b15174cd9",
    "class Rate { constructor(value) { this.value = value; } apply(n) { return n * this.value; } } const eur = new Rate(7); const usd = new Rate(1);",
    "eur.apply(row.v)",
  ],
  "an object that is set up after its definition": [
    "1ffd617c458cff0dab8523bd5a30edf4",
    "class Rate { set(value) { this.value = value; } } const eur = new Rate(); eur.set(7);",
    "eur.value",
  ],
  "JSON and CommonJS files": [
    "7331c60bca17edc95b5efe07f3c3476b",
    `import data from "../d.json"; import lib from "../c.cjs";`,
    "data.a + lib.b",
    { "d.json": `{ "a": 1 }`, "c.cjs": `exports.b = require("./d.json").a;` },
  ],
  "a package and a variable that only other code uses": [
    "247ec1c1cae928a7d206b1d7f77e7990",
    `import { create } from "client"; import "dotenv/config"; const getEnv = (name) => process.env[name]; const client = create(getEnv("FDE_RATE"));`,
    "row.v",
    {
      ...createPackage("client", "export const create = () => ({});"),
      ...createPackage("dotenv", "", { exports: { "./config": "./i.js" } }),
    },
  ],
};

const RATES = "const rates = { EUR: 1 };";
const READ_FILE = `fs.readFileSync(new URL("../rate.txt", import.meta.url), "utf8")`;
const RATE_FILE = { "rate.txt": "$N" };
const RATE_PACKAGE = createPackage("rates", "export const rate = $N;");
const GET_ENV = `const getEnv = (name) => process.env[name]; const password = getEnv("FDE_UNRELATED");`;

export const DEPENDENT_FUNCTIONS = {
  "an initializer that calls a mutating helper": [
    `${RATES} const add = (r) => { rates.EUR = r; return 1; }; const one = add($N);`,
    "rates.EUR",
  ],
  "a constructor": ["class R { static all = []; constructor(r) { R.all.push(r); } } const r = new R($N);", "R.all[0]"],
  "Object.assign under another name": [
    `${RATES} const { assign } = Object; const merged = assign(rates, { EUR: $N });`,
    "rates.EUR",
  ],
  "a write through an alias": [
    `${RATES} const box = {}; box.item = rates; const n = (box.item.EUR = $N);`,
    "rates.EUR",
  ],
  "a counter in a closure": ["const next = ((n) => (step) => (n += step))(0); const first = next($N);", "next(0)"],
  "a method that is attached later and has a read-only name": [
    `${RATES} const api = {}; api.get = (r) => { rates.EUR = r; }; const n = api.get($N);`,
    "rates.EUR",
  ],
  "a map that a factory keeps private": [
    "const create = () => { const all = new Map(); return { find: (r) => all.set(1, r), all }; }; const api = create(); const n = api.find($N).size;",
    "api.all.get(1)",
  ],
  "a shared list that a method returns": [
    "const list = []; const api = { values: () => list }; const n = api.values().push($N);",
    "list[0]",
  ],
  "a reassignment in an initializer": ["let rate = 1; const n = [(rate = $N)];", "rate"],
  "a property of a function": ["function rate() { return rate.v; } rate.v = $N;", "rate()"],
  "a static block": [`${RATES} class Setup { static { rates.EUR = $N; } }`, "rates.EUR"],
  "a static field": [`${RATES} class Setup { static done = (rates.EUR = $N); }`, "rates.EUR"],
  "a write in another table's definition": [
    `${RATES} export const n = model("n", { sql: "SELECT " + (rates.EUR = $N) });`,
    "rates.EUR",
  ],
  "a write in another schema file": [
    `import { rates } from "../lib.ts";`,
    "rates.EUR",
    {
      "lib.ts": `export ${RATES}`,
      "schemas/z.ts": `import { rates } from "../lib.ts"; export const n = await Promise.resolve().then(() => rates.EUR = $N);`,
    },
  ],
  "a prototype patched by a side-effect import": [
    `import "../patch.ts";`,
    "row.v.scale()",
    { "patch.ts": "Number.prototype.scale = function () { return this * $N; };" },
  ],
  "a built-in patched through an alias": ["const M = Math; const n = (M.fdeRate = $N);", "Math.fdeRate"],
  "a global variable": ["globalThis.fdeRate = $N;", "fdeRate"],
  "a variable whose name starts with two underscores": ["const __rate = $N;", "__rate"],
  "a project file that it imports dynamically": [
    "",
    `(await import("../lib.ts")).rate`,
    { "lib.ts": "export const rate = process.env.FDE_RATE;" },
  ],
  "a package": [`import { rate } from "rates";`, "rate", RATE_PACKAGE],
  "a package's version": [
    `import { rate } from "rates";`,
    "rate",
    createPackage("rates", "export const rate = 1;", { version: "$N.0.0" }),
  ],
  "a transitive dependency": [
    `import { rate } from "outer";`,
    "rate",
    { ...RATE_PACKAGE, ...createPackage("outer", `export * from "rates";`, { dependencies: { rates: "*" } }) },
  ],
  "a linked package": [
    `import { rate } from "rates";`,
    "rate",
    createPackage("rates", "export const rate = $N;", {}, "linked"),
  ],
  "a package that it imports dynamically": ["", `(await import("rates")).rate`, RATE_PACKAGE],
  "a package that it requires": ["", `require("rates").rate`, RATE_PACKAGE],
  "a package loaded with createRequire": [
    `import { createRequire } from "node:module"; const load = createRequire(import.meta.url);`,
    `load("rates").rate`,
    RATE_PACKAGE,
  ],
  "a package imported for its side effects": [`import "rates";`, "row.v", RATE_PACKAGE],
  "a package that patches a prototype": [
    `import { one } from "patch"; const n = one;`,
    `"a".fdeLength`,
    createPackage("patch", "String.prototype.fdeLength = $N; export const one = 1;"),
  ],
  "the configuration of a package in another file": [
    `import { get } from "rates";`,
    "get()",
    {
      ...createPackage("rates", "let n; export const get = () => n, set = (to) => { n = to; };"),
      "schemas/z.ts": `import { set } from "rates"; const n = set($N);`,
    },
  ],
  "a variable that a package reads at load": [
    `import { rate } from "rates";`,
    "rate",
    createPackage("rates", "const { env } = process; export const rate = env.FDE_RATE;"),
  ],
  "a variable that a package reads when called": [
    `import { get } from "rates";`,
    "get()",
    createPackage("rates", "export const get = () => process.env.FDE_RATE;"),
  ],
  "a file that a package is given": [
    `import { open } from "db"; const db = open(new URL("../rate.txt", import.meta.url));`,
    "db",
    { ...RATE_FILE, ...createPackage("db", "export const open = () => 1;") },
  ],
  "a destructured variable": ["const { FDE_RATE } = process.env;", "FDE_RATE"],
  "a variable imported from node:process": [`import { env } from "node:process"; const rate = env.FDE_RATE;`, "rate"],
  "a variable read by a shared helper at load": [`${GET_ENV} const rate = getEnv(["FDE", "RATE"].join("_"));`, "rate"],
  "a variable in a private field": [
    `class Client { #key = process.env.FDE_RATE; get() { return this.#key; } } const client = new Client();`,
    "client.get()",
  ],
  "a variable in a closure": ["const get = ((rate) => () => rate)(process.env.FDE_RATE);", "get()"],
  "a variable read by a CommonJS file": [
    `import lib from "../c.cjs";`,
    "lib.rate",
    { "c.cjs": "exports.rate = process.env.FDE_RATE;" },
  ],
  "a variable that dotenv sets": [
    `import dotenv from "dotenv"; dotenv.config({ path: new URL("../.env", import.meta.url) }); const rate = process.env.FDE_DOTENV;`,
    "rate",
    {
      ".env": "FDE_DOTENV=$N\nOTHER=$U",
      ...createPackage(
        "dotenv",
        `import fs from "node:fs"; export default { config({ path }) { const [name, value] = fs.readFileSync(path, "utf8").split(/[=\\n]/); process.env[name] ??= value; } };`,
      ),
    },
  ],
  "a variable read in the function": ["", "process.env.FDE_RATE"],
  "a variable read through an alias in the function": ["const { env } = process;", "env.FDE_RATE"],
  "a variable read by a shared helper in the function": [GET_ENV, `getEnv("FDE_RATE")`],
  "a variable whose name the function computes": ["", `process.env["FDE_R" + row.v]`],
  "a file read at load": [`const rate = ${READ_FILE};`, "rate", RATE_FILE],
  "a file read after an await": [
    `import { readFile } from "node:fs/promises"; const load = async () => { await null; return readFile(import.meta.dirname + "/../rate.txt"); }; const rate = await load();`,
    "rate",
    RATE_FILE,
  ],
  "a directory listed at load": [
    `const names = fs.readdirSync(import.meta.dirname + "/../data");`,
    "names.length",
    {
      "data/a": "",
      "schemas/a.ts": `import fs from "node:fs"; fs.writeFileSync(import.meta.dirname + "/../data/$N", "");`,
    },
  ],
  "files that a constructor reads at load": [
    `class Rates { constructor(names) { this.all = names.map((name) => fs.readFileSync(import.meta.dirname + name)); } } const rates = new Rates(["/../rate.txt"]);`,
    "rates.all[0]",
    RATE_FILE,
  ],
  "a file read in the function": ["", READ_FILE, RATE_FILE],
  "a file read with a promise in the function": [
    `import { join } from "node:path"; const root = join(import.meta.dirname, "..");`,
    `await fs.promises.readFile(join(root, "rate.txt"))`,
    RATE_FILE,
  ],
};

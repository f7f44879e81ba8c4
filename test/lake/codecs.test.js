import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "uvu";
import { decodeLedgerEntry, encodeLedgerEntry } from "../../src/lake/ledger-codec.ts";
import { decodeRoot, encodeRoot } from "../../src/lake/log.ts";
import { decodeChunk, decodeManifest, encodeChunk, encodeManifest } from "../../src/lake/manifest-codec.ts";

const FIXTURES_DIRECTORY = "test/fixtures";
const GRAIN_BY_LABEL_LENGTH = { 3: "all", 10: "day", 13: "hour" };

function readFixtureDocuments() {
  return readdirSync(FIXTURES_DIRECTORY, { recursive: true })
    .filter((path) => /_fde\/meta\/\w+\.txt$/.test(path))
    .flatMap((path) => readFileSync(join(FIXTURES_DIRECTORY, path), "utf8").trimEnd().split("\n"))
    .map((line) => JSON.parse(line.slice(line.indexOf(" ") + 1)));
}

function roundTripDocument(document) {
  if (Array.isArray(document))
    return document.map((item) => (item.kind ? encodeLedgerEntry(decodeLedgerEntry(item)) : item));
  if (document.branches) return encodeRoot(decodeRoot(document));
  if (document.chunks) return encodeManifest(decodeManifest(document));
  const [label] = Object.keys({ ...document.partitions, ...document.failures });
  return encodeChunk(GRAIN_BY_LABEL_LENGTH[label.length], decodeChunk(document));
}

function assertRoundTrip(document) {
  assert.deepEqual(JSON.parse(JSON.stringify(roundTripDocument(document))), document);
}

test("every document of the fixture lakes is unchanged by decoding and encoding", () => {
  const documents = readFixtureDocuments();
  assert.ok(documents.length > 0);
  for (const document of documents) assertRoundTrip(document);
});

test("every field of a delivery is preserved, including unknown ones", () => {
  const tombstone = { by: "day ts", period: "2022-12-01", order: ["1"], instants: [null], emptied: true, extra: 1 };
  const delivery = {
    kind: "delivery",
    path: "a.csv",
    hash: "h",
    bytes: 1,
    raw: "r",
    stamp: "s",
    at: "t",
    capturedFor: "2022-12-01",
    formerly: ["b.csv"],
    grewFrom: "g",
    bounds: [0, 1],
    cursor: { column: "id" },
    inherited: [tombstone],
    vacated: [tombstone],
    dropped: true,
    extra: { nested: 1 },
  };
  // The order of a tombstone's keys is a hash input, so this compares the text.
  assert.equal(JSON.stringify(roundTripDocument([delivery])), JSON.stringify([delivery]));
});

test("a ledger entry of an unknown kind is preserved", () => {
  assertRoundTrip([{ kind: "annotation", path: "a.csv", at: "t", text: "x" }]);
});

test("unknown fields of the root and of its branches are preserved", () => {
  assertRoundTrip({ ledger: [], branches: { main: { tables: {}, extra: 1 } }, oldest: 2, condemned: "p/h", extra: 2 });
});

test("every field of a partition and of a failure is preserved", () => {
  const versions = [{ logic: "l", shape: "s", columns: [{ name: "id", type: "INTEGER" }], key: ["id"] }];
  const partition = {
    version: 0,
    inputs: "i",
    rows: 1,
    bytes: 2,
    object: "o",
    digests: ["d"],
    verdict: "v",
    commit: 3,
    assumed: true,
    lateData: true,
  };
  assertRoundTrip({ versions, partitions: { all: partition }, failures: { all: { recipe: "r", message: "m" } } });
});

test.run();

import { readFileSync } from "node:fs";
import { test } from "uvu";
import * as assert from "uvu/assert";
import { createLazy } from "../src/util/concurrency.ts";
import { buildRealDataProject, sortRows } from "./real.js";
import { getSharedPath } from "./support.js";

const getBuiltProject = createLazy(() => buildRealDataProject("usgs-earthquakes"));
const queryRows = async (sql) => (await getBuiltProject()).queryRows(sql);

test("each UTC day has its earthquakes", async () => {
  assert.equal(
    (await queryRows("SELECT count(*) FROM quakes GROUP BY ds ORDER BY ds")).flat(),
    [198, 231, 242, 259, 301, 249, 213, 14],
  );
});

test("every feature that the feed counts is there, with its values", async () => {
  const { metadata, features } = JSON.parse(
    readFileSync(getSharedPath("real", "usgs-earthquakes", "earthquakes.json")),
  );
  const actual = await queryRows("SELECT id, epoch_ms(happened_at), magnitude, place, depth FROM quakes");
  assert.is(actual.length, metadata.count);
  const getFeatureValues = ({ id, properties: { time, mag, place }, geometry }) => [
    id,
    time,
    mag,
    place,
    geometry.coordinates[2],
  ];
  assert.equal(sortRows(actual), sortRows(features.map(getFeatureValues)));
});

test.run();

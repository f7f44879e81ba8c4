// Writes the example's landing/ directory for December 2022. The output is deterministic.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";

const [START_MS, DAY_MS, DAY_COUNT] = [Date.UTC(2022, 11, 1), 86_400_000, 31];
const SEAT_PRICES = { free: 0, team: 12, business: 30, enterprise: 55 };
const COUNTRIES = [
  { country_code: "US", country: "United States", region: "Americas", usd_rate: 1 },
  { country_code: "BR", country: "Brazil", region: "Americas", usd_rate: 0.19 },
  { country_code: "DE", country: "Germany", region: "Europe", usd_rate: 1.06 },
  { country_code: "GB", country: "United Kingdom", region: "Europe", usd_rate: 1.22 },
  { country_code: "JP", country: "Japan", region: "Asia", usd_rate: 0.0074 },
  { country_code: "IN", country: "India", region: "Asia", usd_rate: 0.012 },
];

let seed = 20221201;
function nextRandom() {
  seed = (seed * 48271) % 2147483647;
  return seed / 2147483647;
}
const pickRandom = (items) => items[Math.floor(nextRandom() * items.length)];
const generateTimestamps = (day, count) =>
  Array.from({ length: count }, () => START_MS + Math.floor((day + nextRandom()) * DAY_MS)).sort((a, b) => a - b);
const formatIso = (timestamp) => new Date(timestamp).toISOString();

function writeLandingFile(name, content) {
  const path = fileURLToPath(new URL(`../landing/${name}`, import.meta.url));
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}
const formatCsv = (rows) => [Object.keys(rows[0]), ...rows.map(Object.values)].map((row) => `${row}\n`).join("");
const formatJsonLines = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");

function generateSubscription() {
  const [plan, seats] = [pickRandom(Object.keys(SEAT_PRICES)), pickRandom([1, 2, 5, 10, 25])];
  return { plan, seats, mrr: seats * SEAT_PRICES[plan] };
}

const lastId = { user: 0, booking: 0 };
const generateUser = () => ({
  user_id: ++lastId.user,
  country_code: pickRandom(COUNTRIES).country_code,
  ...generateSubscription(),
});
const users = Array.from({ length: 300 }, generateUser);

function generateChange(timestamp) {
  const op = pickRandom(["insert", "insert", "update", "update", "delete"]);
  const user = op === "insert" ? generateUser() : pickRandom(users);
  if (op === "insert") users.push(user);
  if (op === "update") Object.assign(user, generateSubscription());
  if (op === "delete") users.splice(users.indexOf(user), 1);
  return { ...user, op, changed_at: formatIso(timestamp) };
}

const generateActivity = (ts) => ({
  // Skewed, so that some users are busy and some dormant.
  user_id: users[Math.floor(nextRandom() ** 3 * users.length)].user_id,
  activity_type: pickRandom(["view", "view", "edit", "share"]),
  device: { platform: pickRandom(["web", "ios", "android"]) },
  ts,
});

function generateBooking(timestamp) {
  const { user_id, country_code, mrr } = pickRandom(users.filter((user) => user.mrr > 0));
  const { usd_rate } = COUNTRIES.find((country) => country.country_code === country_code);
  const amount = (mrr / usd_rate).toFixed(2);
  return { booking_id: ++lastId.booking, user_id, country_code, amount, booked_at: formatIso(timestamp) };
}

writeLandingFile("countries.csv", formatCsv(COUNTRIES));
writeLandingFile("users.csv", formatCsv(users));
for (let day = 0; day < DAY_COUNT; day++) {
  const ds = formatIso(START_MS + day * DAY_MS).slice(0, 10);
  writeLandingFile(`user_changes/${ds}.csv`, formatCsv(generateTimestamps(day, 10).map(generateChange)));
  writeLandingFile(
    `activity/${ds}.jsonl.gz`,
    gzipSync(formatJsonLines(generateTimestamps(day, 240).map(generateActivity))),
  );
  writeLandingFile(`bookings/${ds}.csv`, formatCsv(generateTimestamps(day, 12).map(generateBooking)));
}

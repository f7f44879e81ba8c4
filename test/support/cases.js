/**
 * Returns the number of cases for a seeded test. FDE_CASES=full selects `fullCount`, and a number multiplies
 * `defaultCount`. More cases only add seeds, so a failure reproduces at any higher setting.
 */
export function getCaseCount(defaultCount, fullCount) {
  const { FDE_CASES: setting = "1" } = process.env;
  if (setting === "full") return fullCount;
  if (!(Number(setting) > 0)) throw new Error(`FDE_CASES must be "full" or a number above 0, but is "${setting}".`);
  return Math.ceil(defaultCount * Number(setting));
}

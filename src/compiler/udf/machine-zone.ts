// JavaScript parses and formats local times in the machine's time zone, so that zone is an input of code that uses them.

/** The globals and methods through which code reaches the local time zone. Only `Date` and `Intl` objects have one. */
const LOCAL_TIME_WORD = /^(Date|DateTimeFormat|Temporal|getTimezoneOffset|toLocale(Date|Time)String)$/;
const LOCAL_TIME_CALL =
  /\.(getTimezoneOffset|[gs]et(FullYear|Month|Date|Day|Hours)|toLocale(Date|Time)String|DateTimeFormat)\(/;

/** Tests whether the names in a function's own code include one that can depend on the machine's time zone. */
export const hasLocalTimeWord = (words: Iterable<string>): boolean =>
  [...words].some((word) => LOCAL_TIME_WORD.test(word));

/** Tests whether a package's source calls a local-time method. Nearly every package names `Date`, for other purposes. */
export const hasLocalTimeCall = (code: string): boolean => LOCAL_TIME_CALL.test(code);

/** Returns the hash inputs for the machine's time zone. UTC has none, so that it keeps the hashes that lakes store. */
export function encodeMachineZone(): unknown[] {
  const { timeZone } = new Intl.DateTimeFormat().resolvedOptions();
  return timeZone === "UTC" ? [] : [["machine time zone", timeZone]];
}

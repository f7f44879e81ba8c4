import { formatNumber } from "../../util/format.ts";

export const formatCompactNumber = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 4 })
  .format;

/** Formats `iso` in the browser's time zone, in the date format of partition labels. */
export const formatTime = (iso: string): string => new Date(iso).toLocaleString("sv-SE");

/** Adds thousands separators to `digits`, a number as text, without losing precision. */
export const formatExactNumber = (digits: string): string => digits.replace(/^-?\d+/, formatNumber);

// Parses and formats A1 references.

/** Inclusive bounds. Rows are numbered from 1, and columns are indexed from 0. */
export interface CellRange {
  readonly top: number;
  readonly bottom: number;
  readonly left: number;
  readonly right: number;
}

export const parseColumnLetters = (letters: string): number =>
  [...letters].reduce((total, letter) => total * 26 + letter.charCodeAt(0) - 64, 0) - 1;

const formatColumnLetters = (index: number): string =>
  index < 0 ? "" : formatColumnLetters(Math.floor(index / 26) - 1) + String.fromCharCode(65 + (index % 26));

export const formatReference = (rowNumber: number, columnIndex: number): string =>
  `${formatColumnLetters(columnIndex)}${rowNumber}`;

export const formatRange = ({ top, bottom, left, right }: CellRange): string =>
  `${formatReference(top, left)}:${formatReference(bottom, right)}`;

/** Parses a reference such as `B2` or `$B$2:C9`. Returns undefined for any other text. */
export function parseRange(text: string): CellRange | undefined {
  const [, left, top, right = left, bottom = top] =
    /^\$?([A-Z]{1,3})\$?(\d+)(?::\$?([A-Z]{1,3})\$?(\d+))?$/.exec(text.trim()) ?? [];
  if (!left || !right) return undefined;
  return { top: Number(top), bottom: Number(bottom), left: parseColumnLetters(left), right: parseColumnLetters(right) };
}

export const containsRow = ({ top, bottom }: CellRange, rowNumber: number): boolean =>
  top <= rowNumber && rowNumber <= bottom;

export const containsColumn = ({ left, right }: CellRange, columnIndex: number): boolean =>
  left <= columnIndex && columnIndex <= right;

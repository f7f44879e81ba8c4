// Matches erased values in data that has no declared columns. A short value, such as 42, also occurs by chance, so in
// a record it counts only under the name of an erased field.

import { getNumberText, parseJson } from "../../../readers/json/json-values.ts";
import { normalizeFieldName } from "../../../readers/match.ts";
import { groupBy } from "../../../util/collections.ts";
import { createValueMatcher, splitWords } from "../matcher.ts";
import type { UnreadPartsSpec } from "./spec.ts";

export interface UnreadMatcher {
  /** Returns true if `text` contains an erased value of any length. */
  containsValue(text: string): boolean;
  /** Returns true if `text` contains the name of an erased field. */
  containsFieldName(text: string): boolean;
  /** Returns true if `text` contains a long erased value, or a short one whose field is among `fieldNames`. */
  matchesText(text: string, fieldNames?: readonly string[]): boolean;
  /** Applies `matchesText` to every key and value in a parsed JSON value, whose key is `fieldName`. */
  matchesJson(value: unknown, fieldName?: string): boolean;
}

const MAX_PHRASE_WORDS = 32;

const isLongValue = (text: string): boolean => text.length >= (/\p{L}/u.test(text) ? 4 : 6);

const DELIMITER = /[,;|:="]/;

/** Lists the phrases that start at `words[0]`, also without text that a delimiter joins to their first or last word. */
function listPhrases([firstWord = "", ...otherWords]: readonly string[]): string[] {
  const phrases = [firstWord];
  for (let prefix of new Set([firstWord, firstWord.split(DELIMITER).at(-1) ?? ""])) {
    for (const word of otherWords) {
      if (DELIMITER.test(word)) phrases.push(`${prefix} ${word.split(DELIMITER)[0]}`);
      prefix += ` ${word}`;
      phrases.push(prefix);
    }
  }
  return phrases;
}

/** Lists the parts of `text` that may be a value: its words and phrases, also without enclosing punctuation. */
function listCandidates(text: string): string[] {
  if (/^[\p{L}\p{N}]*$/u.test(text)) return [text];
  const words = text.split(/\s+/);
  const phrases = words.flatMap((_, start) => listPhrases(words.slice(start, start + MAX_PHRASE_WORDS)));
  const parts = [...phrases, ...splitWords(text)];
  const trimmed = parts.map((part) => /[\p{L}\p{N}+](?:.*[\p{L}\p{N}])?/su.exec(part)?.[0] ?? "");
  return [...new Set([text.trim(), ...parts, ...trimmed])];
}

export function createUnreadMatcher(erased: UnreadPartsSpec["erased"]): UnreadMatcher {
  const isErased = createValueMatcher(erased);
  const fieldValues = erased.flatMap((value) => value.fields.map((field) => ({ field, value })));
  const matchersByField = new Map(
    [...groupBy(fieldValues, ({ field }) => field)].map(([field, items]) => [
      field,
      createValueMatcher(items.map(({ value }) => value)),
    ]),
  );
  const matchesText: UnreadMatcher["matchesText"] = (text, fieldNames = []) => {
    const fieldMatchers = fieldNames.flatMap((name) => matchersByField.get(normalizeFieldName(name)) ?? []);
    return listCandidates(text).some((candidate) =>
      isLongValue(candidate) ? isErased(candidate) : fieldMatchers.some((isMatch) => isMatch(candidate)),
    );
  };
  const matchesJson: UnreadMatcher["matchesJson"] = (value, fieldName = "") => {
    if (typeof value === "string") {
      const embedded = /^[[{]/.test(value) ? parseJson(value) : undefined;
      return embedded
        ? matchesJson(embedded.value, fieldName)
        : matchesText(getNumberText(value) ?? value, [fieldName]);
    }
    if (Array.isArray(value)) return value.some((item) => matchesJson(item, fieldName));
    return Object.entries(value ?? {}).some(
      ([key, item]) =>
        matchesText(key, [fieldName]) ||
        matchesJson(item, matchersByField.has(normalizeFieldName(`${fieldName}.${key}`)) ? `${fieldName}.${key}` : key),
    );
  };
  return {
    containsValue: (text) => listCandidates(text).some(isErased),
    containsFieldName: (text) => splitWords(text).some((word) => matchersByField.has(normalizeFieldName(word))),
    matchesText,
    matchesJson,
  };
}

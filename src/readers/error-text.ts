// Row errors are strings in SQL, and stored in `_rejects` tables, so they cannot have a code. The phrases that other
// modules rely on are defined here, for both the code that writes them and the code that reads them.

/** Returns the start of every row error about one column's value. Scaffolding finds the column by this prefix. */
export const formatColumnErrorPrefix = (columnName: string): string => `column "${columnName}": `;

export const NOT_VALID_JSON = "is not valid JSON";
export const NOT_A_JSON_OBJECT = "is not a JSON object";
export const MISSING_FIELD = "it has no field";

/** Returns a reader's error without the record or header that it quotes. */
export const removeQuotedData = (message: string): string =>
  message
    .replace(new RegExp(`: .* (${NOT_VALID_JSON}|${NOT_A_JSON_OBJECT})`, "s"), " $1")
    .replace(new RegExp(`^(${MISSING_FIELD} .*?"\\.) .*`, "s"), "$1");

// Names of the internal columns and relations that generated SQL passes from one module to another.
// An alias that only one file uses is not listed here.

// Batch queries, as built by `graph/batch-sql.ts`.

/** Relation with one row for each period of a batch. */
export const PERIODS_RELATION = "__periods";
/** Zero-based index of a row's output partition in the batch. */
export const PARTITION_INDEX = "__p";
/** Zero-based index of a row's partition in the list of partitions that are read from one input. */
export const INPUT_PARTITION_INDEX = "__q";
/** Index of the window that an input row belongs to. Periods that read the same partitions share a window. */
export const WINDOW_INDEX = "__w";
/** True if the output partition would also read the row without a range. Null after a filter has rejected the row. */
export const IN_NATURAL_WINDOW = "__own";
/** Columns of `PERIODS_RELATION` that hold the values of `$ds`, `$hour`, `$start` and `$end`. */
export const PERIOD_DS = "__ds";
export const PERIOD_HOUR = "__hour";
export const PERIOD_START = "__start";
export const PERIOD_END = "__end";
/** A row's period, in hours since 1970-01-01T00. */
export const PERIOD_NUMBER = "__period";

/** Returns the column of `PERIODS_RELATION` that holds the `WINDOW_INDEX` that a period reads from an input. */
export const getWindowColumn = (inputIndex: number): string => `${WINDOW_INDEX}${inputIndex}`;

/** Returns the relation that holds an input's rows, repeated once for each window. */
export const getInputRelation = (inputIndex: number): string => `__input${inputIndex}`;

// Stage pipelines.

/** Returns the relation that exposes an input's visible columns to the stages. */
export const getSourceRelation = (inputIndex: number): string => `__source${inputIndex}`;

/** Returns the name of the SQL parameter that the executor replaces with the output rows of a `map` call. */
export const getMapParameter = (callIndex: number): string => `__map${callIndex}`;

/** Returns the column that holds one key of a join's left side. */
export const getJoinKeyColumn = (keyIndex: number): string => `__k${keyIndex}`;

/** Struct of the left side's columns that a join's expressions reference as `ours`. */
export const JOIN_LEFT = "__ours";
/** Alias of a join's right side, which its expressions reference as `theirs`. */
export const JOIN_RIGHT = "__theirs";
/** Prefix of the numbered columns that hold computed expressions during lineage analysis. */
export const COMPUTED_COLUMN_PREFIX = "__x";
/** Key that identifies the input values of one `map` call in the result cache. */
export const UDF_INPUT_KEY = "__key";

// Source rows, as selected by the readers.

/** Zero-based index of a row's file in the list of files that are read together. */
export const FILE_INDEX = "__file";
/** One-based position of a record in its file. */
export const RECORD_NUMBER = "__row";
/** Why a row is invalid, or null for a valid row. */
export const ROW_ERROR = "__bad";
/** A hash that all versions of a row share, in any period. Null if the row has no identity. */
export const ROW_IDENTITY = "__identity";
/** Sort key of the versions of a row. Ties go to the later delivery, then to the later record. */
export const VERSION_ORDER = "__version";
/** The period of the output partition with the same `PARTITION_INDEX`, to which source rows are joined. */
export const REQUESTED_PERIOD = "__wanted";

// Change data capture.

/** The earliest period whose snapshot includes a change or an entity version. */
export const CDC_VALID_FROM = "__since";
/** Sort key that orders the changes of one key. */
export const CDC_RANK = "__rank";
/** Relation of the changes with their `CDC_RANK`. */
export const CDC_RANKED_RELATION = "__ranked";
/** The first day on which a truncate has removed a row, or null if none has. */
export const CDC_TRUNCATED_ON = "__truncated_on";

// Model tests.

/** Index of a row in a test fixture. */
export const FIXTURE_ROW_INDEX = "__n";

// Partition reasons that the CLI recognizes. It compares with these definitions, so their wording is free to change.

export const OUTSIDE_HISTORY_REASON = "it is outside the table's history";

export const GRAIN_CHANGED_REASON = "its grain changed";

/** Returns the reason for a partition that cannot be built until `inputName` has partitions. */
export const formatMissingInputReason = (inputName: string): string => `it needs ${inputName}`;

/** Returns the reason for a partition whose input `inputName` is to be rebuilt first. */
export const formatPendingInputReason = (inputName: string): string => `${inputName} is not up to date`;

import type { DeliveryEntry } from "../lake/ledger.ts";
import type { RedactionSpec } from "./erasure/redact.ts";

export interface DeliveryContent extends Pick<DeliveryEntry, "path" | "hash" | "raw" | "tombstones"> {
  /** The hash of its bytes, if `hash` also covers the values in its path. */
  readonly bytesHash?: string | undefined;
  /** Set if erased records must be removed before reading. Its `hash` is that of the unredacted bytes. */
  readonly redaction?: (RedactionSpec & { readonly hash: string }) | undefined;
}

// Converts a file's profile between its in-memory and stored types. A corrupt file's profile is never stored.

import { redactMessage } from "../../definition/secrets/redact.ts";
import { decodeLayout, encodeLayout } from "../../readers/layout-codec.ts";
import type { StoredProfile } from "./stored-profile.ts";
import type { FileProfile } from "./types.ts";

export const encodeProfile = (profile: FileProfile): StoredProfile => ({
  layout: profile.layout && encodeLayout(profile.layout),
  periods: profile.periods,
  undeclared: profile.undeclared,
  problem: profile.problem && redactMessage(profile.problem),
});

export const decodeProfile = (stored: StoredProfile): FileProfile => ({
  layout: stored.layout && decodeLayout(stored.layout),
  periods: stored.periods,
  undeclared: stored.undeclared,
  problem: stored.problem,
});

/** The reason why a partition cannot be built, and the state that it has as a result. */
export interface Blocker {
  readonly state: "waiting" | "blocked" | "failed" | "missing";
  readonly reason: string;
}

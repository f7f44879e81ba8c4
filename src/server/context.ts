import type { Session } from "../pipeline/session.ts";
import type { Access } from "./access.ts";
import type { HeadFollower } from "./head.ts";
import type { ServerLimits } from "./limits.ts";

/** What the listeners of one `fde serve` share. */
export interface ServerContext {
  /** A read-only session that lasts as long as the server. Its graph has the config, and no tables. */
  readonly session: Session;
  readonly heads: HeadFollower;
  readonly access: Access;
  readonly limits: ServerLimits;
}

export interface Listener {
  readonly url: string;
  /** Set if the listener cannot serve the lake as it is now. */
  readonly warning?: string | undefined;
  /** Stops listening, and ends every connection. */
  readonly close: () => Promise<void>;
}

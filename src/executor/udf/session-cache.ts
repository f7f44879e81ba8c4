import type { Engine } from "../../engine/engine.ts";
import { getOrCreate } from "../../util/collections.ts";
import { createLimiter, type Limiter } from "../../util/concurrency.ts";
import type { UdfResultCache } from "./cache.ts";

/** The state of one function that all batches of a session share. */
export interface UdfState {
  readonly resultCache: Promise<UdfResultCache>;
  /** Serializes batches, so that no input is passed twice and `concurrency` applies to all of them together. */
  readonly runExclusive: Limiter;
  /** Error messages by input key. A failed batch is split and retried, which must not repeat the calls. */
  readonly failures: Map<string, string>;
}

/** The outputs of `map` functions in one session. They are DuckDB tables, so each engine has its own. */
export class UdfCache {
  /** Whether `_fde/memos/` is neither read nor written. */
  readonly bypassesLake: boolean;
  readonly #statesByEngine = new Map<Engine, Map<string, UdfState>>();

  constructor({ bypassesLake }: { readonly bypassesLake: boolean }) {
    this.bypassesLake = bypassesLake;
  }

  /** Returns the state of the function that `functionId` identifies. `loadOutputs` is called on first use. */
  getState(engine: Engine, functionId: string, loadOutputs: () => Promise<UdfResultCache>): UdfState {
    const states = getOrCreate(this.#statesByEngine, engine, () => new Map<string, UdfState>());
    return getOrCreate(states, functionId, () => ({
      resultCache: loadOutputs(),
      runExclusive: createLimiter(1),
      failures: new Map(),
    }));
  }
}

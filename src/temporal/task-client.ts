// Sends a session's tasks to workers, and reads their replies. It connects to Temporal when the first task is sent.

import type { Services } from "../ingest/context.ts";
import type { DeliveryContent } from "../ingest/delivery-content.ts";
import { getReadHash } from "../ingest/discover/external-files.ts";
import { KEY_PREFIXES } from "../lake/keys.ts";
import { createNotFoundError } from "../storage/local/fs-utils.ts";
import { isSharedLocation } from "../storage/registry.ts";
import { createLazy } from "../util/concurrency.ts";
import { FdeError } from "../util/errors.ts";
import { createNonce } from "../util/hash.ts";
import type { Dispatcher } from "./dispatch.ts";
import { type Settings, withSdk } from "./settings.ts";
import type { Reply, TaskRef } from "./stored-task.ts";
import { encodeTask, type Task, type Work } from "./tasks.ts";

type TaskClientServices = Services<"store" | "externalFiles" | "signal">;

/** Applies until the workers have been counted. */
const DEFAULT_CONCURRENCY = 32;

export class TaskClient {
  readonly #services: TaskClientServices;
  readonly #settings: Settings;
  readonly #runId = createNonce();
  readonly #keyPrefix = `${KEY_PREFIXES.temp}${this.#runId}/`;
  #dispatcher: Dispatcher | undefined;
  readonly #connect = createLazy(async () => {
    const { openDispatcher } = await withSdk(import("./dispatch.ts"), ["client"]);
    this.#dispatcher = await openDispatcher(this.#settings, this.#services.signal);
    return this.#dispatcher;
  });

  constructor(services: TaskClientServices, settings: Settings) {
    this.#services = services;
    this.#settings = settings;
  }

  /** Twice the workers' concurrency, so that a worker's next task is already queued when it returns a result. */
  get concurrency(): number {
    return (
      this.#settings.lanes ?? (this.#dispatcher ? 2 * this.#dispatcher.getWorkerConcurrency() : DEFAULT_CONCURRENCY)
    );
  }

  /** Returns the task for `work`, or undefined if it reads a source file that only this machine has. */
  createTask(work: Work): Task | undefined {
    const deliveries: readonly DeliveryContent[] = "batch" in work ? work.batch.deliveries : work.group;
    const locations = deliveries
      .filter(({ raw }) => !raw)
      .map((delivery) => {
        const hash = getReadHash(delivery);
        return [hash, this.#services.externalFiles.getLocation(hash) ?? { path: delivery.path, stamp: "" }] as const;
      });
    return locations.every(([, { path }]) => isSharedLocation(path))
      ? { ...work, externalLocations: locations }
      : undefined;
  }

  /** Runs `task` on a worker that has the same `code`, and returns its result. */
  async runTask<T>(task: Task, title: string, { code, aliases }: Pick<TaskRef, "code" | "aliases">): Promise<T> {
    const { store } = this.#services;
    const { sendTask } = await this.#connect();
    const taskKey = `${this.#keyPrefix}${createNonce()}.json`;
    await store.put(taskKey, encodeTask(task));
    const taskRef = { run: this.#runId, lake: store.url, task: taskKey, code, aliases };
    const replyKey = await sendTask(taskRef, `${task.kind}-${title}`);
    const bytes = await store.get(replyKey);
    if (!bytes) throw createNotFoundError(`${store.url}/${replyKey}`);
    const reply: Reply<T> = JSON.parse(bytes.toString());
    if ("fault" in reply) throw new FdeError("data", reply.fault, { code: reply.code });
    return reply.value;
  }

  async close(): Promise<void> {
    if (!this.#dispatcher) return;
    await this.#dispatcher.close();
    const { store } = this.#services;
    // gc deletes what cannot be deleted now. An error here must not replace the run's own.
    await store
      .list(this.#keyPrefix)
      .then((files) => store.delete(files.map(({ key }) => key)))
      .catch(() => undefined);
  }
}

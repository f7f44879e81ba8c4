import type { Engine } from "../../../engine/engine.ts";
import { mayDependOnTimeZone } from "../../../engine/plan.ts";
import { buildViewSql, type View } from "../../../query/views.ts";
import { quoteIdentifier, quoteLiteral } from "../../../sql/quote.ts";
import type { ViewDefinition } from "../requests.ts";

/** The views and the time zone of a sandbox's engine. Repeating the last definitions costs nothing. */
export class ViewSet {
  readonly #engine: Engine;
  #timezone: string;
  #definitionsSql = "";
  #resultTables: string[] = [];

  constructor(engine: Engine, timezone: string) {
    this.#engine = engine;
    this.#timezone = timezone;
  }

  async setTimeZone(timezone: string): Promise<void> {
    if (timezone !== this.#timezone) await this.#engine.run(`SET GLOBAL TimeZone = ${quoteLiteral(timezone)}`);
    this.#timezone = timezone;
  }

  /** Replaces the views that `definitions` name. The sandbox's check keeps a query from reading any other. */
  async define(definitions: readonly ViewDefinition[]): Promise<void> {
    const sql = definitions
      .map(([name, query]) => `CREATE OR REPLACE VIEW ${quoteIdentifier(name)} AS ${query}\n`)
      .join(";");
    if (sql === this.#definitionsSql || sql === "") return;
    this.#definitionsSql = "";
    await this.#engine.run(sql);
    this.#definitionsSql = sql;
  }

  /**
   * Defines `views` over the files at `paths`. A model that is not materialized must run in its own time zone, and a
   * statement has only one. So if that differs from the client's and matters, the model is computed first.
   */
  async defineOverFiles(views: readonly View[], paths: ReadonlyMap<string, string>): Promise<void> {
    const clientTimezone = this.#timezone;
    const definitions = views.map((view): ViewDefinition => [view.name, buildViewSql(view, (key) => paths.get(key))]);
    await this.define(definitions);
    for (const { name, manifest } of views) {
      const [timezone, query] = [manifest.view?.timezone ?? clientTimezone, `FROM ${quoteIdentifier(name)}`];
      if (timezone === clientTimezone || !(await mayDependOnTimeZone(this.#engine, query))) continue;
      await this.setTimeZone(timezone);
      const table = await this.#engine.materializeQuery(query);
      this.#resultTables.push(table);
      await this.define([[name, `FROM ${table}`]]);
      await this.setTimeZone(clientTimezone);
    }
  }

  /** Frees the results that `defineOverFiles` computed. */
  async dropResults(): Promise<void> {
    for (const table of this.#resultTables.splice(0)) await this.#engine.run(`DROP TABLE ${table}`);
  }
}

import { deduplicate } from "../../../util/collections.ts";
import type { TableSummary } from "../../backend/overview.ts";
import { Await, Field, MutedText, Section } from "../components/common.tsx";
import { useApiResponse } from "../live.ts";
import { buildHref, createSubmitHandler, navigateTo, type Options, type Route } from "../route.ts";
import { Chart } from "./chart.tsx";
import { Differences, Summary } from "./differences.tsx";

/** Finds the version before `name`: for `arr_v2` that is `arr_v1`, or `arr` if no version has been promoted. */
function findPreviousVersion(names: readonly string[], name: string): string | undefined {
  const [, base, version] = /^(.*)_v(\d+)$/.exec(name) ?? [];
  return [`${base}_v${Number(version) - 1}`, base].find(
    (candidate) => candidate && candidate !== name && names.includes(candidate),
  );
}

function Comparison({ a, b, options }: { a: string; b: string; options: Options }) {
  const { from, to, key, metric } = options;
  const diff = useApiResponse("diff", { a, b, from, to, key: key?.split(/\s*,\s*/) });
  const rowCounts = [
    useApiResponse("metric", { table: a, from, to }),
    useApiResponse("metric", { table: b, from, to }),
  ] as const;
  const columns = deduplicate(rowCounts.flatMap(({ value }) => value?.columns ?? []));
  // Default to a column whose total has changed, which is the most informative metric.
  const column = metric === "*" ? undefined : (metric ?? diff.value?.totals.at(-1)?.column);
  const useSide = (table: string, sideIndex: 0 | 1) => {
    const hasColumn = column !== undefined && rowCounts[sideIndex].value?.columns.includes(column);
    const sums = useApiResponse("metric", hasColumn ? { table, from, to, column } : undefined);
    return { name: table, ...(column === undefined ? rowCounts[sideIndex] : sums) };
  };
  const sides = [useSide(a, 0), useSide(b, 1)];
  const metricSelect = (
    <select
      aria-label="Metric"
      value={column ?? "*"}
      onChange={(event) =>
        navigateTo(buildHref("compare", "", { ...options, a, b, metric: event.currentTarget.value }))
      }
    >
      <option value="*">number of rows</option>
      {columns.map((name) => (
        <option key={name} value={name}>
          sum of {name}
        </option>
      ))}
    </select>
  );
  return (
    <Await request={diff}>
      {(response) => (
        <>
          <Summary {...response} />
          <Section title="Over time" aside={metricSelect}>
            <Chart sides={sides} />
          </Section>
          <Differences a={a} b={b} diff={response} />
        </>
      )}
    </Await>
  );
}

export function CompareView({ options, tables }: Route & { tables: readonly TableSummary[] }) {
  const names = tables.flatMap(({ name, isView }) => (isView ? [] : name));
  const {
    b = options.a ? undefined : names.findLast((name) => findPreviousVersion(names, name)),
    from,
    to,
    key,
  } = options;
  const { a = b && findPreviousVersion(names, b) } = options;
  return (
    <div class="page">
      <h1>Compare</h1>
      <form
        key={[a, b, from, to, key].join()}
        class="row fields"
        onSubmit={createSubmitHandler((fields) => buildHref("compare", "", fields))}
      >
        <Field label="Before" name="a" defaultValue={a} list="stored" placeholder="table@commit" />
        <Field label="After" name="b" defaultValue={b} list="stored" placeholder="table" />
        <Field label="From" name="from" defaultValue={from} placeholder="the start" />
        <Field label="To" name="to" defaultValue={to} placeholder="now" />
        <Field label="Key" name="key" defaultValue={key} placeholder="detected" />
        <button type="submit" class="button primary">
          Compare
        </button>
        <datalist id="stored">
          {names.map((name) => (
            <option key={name} value={name} />
          ))}
        </datalist>
      </form>
      {a && b ? (
        <Comparison a={a} b={b} options={options} />
      ) : (
        <MutedText>
          Name two tables, or two versions of one: arr@41 is at a commit, arr@2022-12-01T06:00 at a time, and arr@fix on
          a branch.
        </MutedText>
      )}
    </div>
  );
}

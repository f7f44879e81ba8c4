import type { Listing } from "../../../query/diff-rows.ts";
import { formatCount, formatNumber } from "../../../util/format.ts";
import type { ApiResponse } from "../../api.ts";
import { MutedText, Section } from "../components/common.tsx";
import { getAlignment, Value } from "../components/rows.tsx";
import { NumericRow, Table } from "../components/table.tsx";
import { formatExactNumber } from "../format.ts";

type Diff = ApiResponse<"diff">;

export function Summary({ equal, partitions, rows, schema }: Diff) {
  const figures = {
    "equal partitions": equal,
    "partitions differ": partitions.length,
    "rows changed": rows.changed,
    "rows added": rows.added,
    "rows removed": rows.removed,
  };
  const schemaChanges = [
    ...schema.added.map(({ name, type }) => `+ ${name} ${type.toLowerCase()}`),
    ...schema.removed.map(({ name, type }) => `− ${name} ${type.toLowerCase()}`),
    ...schema.retyped.map(({ name, from, to }) => `${name} ${`${from} → ${to}`.toLowerCase()}`),
  ];
  return (
    <div class="frame figures">
      {Object.entries(figures).map(([name, count]) => (
        <p key={name}>
          <b>{formatNumber(count)}</b> <span class="muted">{name}</span>
        </p>
      ))}
      <p class="edits">
        {schemaChanges.map((change) => (
          <code key={change}>{change}</code>
        ))}
        <span class="muted">{schemaChanges.length > 0 ? "columns that differ" : "The columns are the same."}</span>
      </p>
    </div>
  );
}

function RowPairs({ a, b, listing: { columns, rows } }: { a: string; b: string; listing: Listing }) {
  const classes = columns.map((column, index) => `${getAlignment(column)} ${index === 0 ? "first" : ""}`);
  const renderSide = (Tag: "del" | "ins", values: Listing["rows"][number]["a"], otherValues: typeof values) =>
    columns.map(({ name }, index) => (
      <td key={Tag + name} class={classes[index]}>
        {values &&
          (values[index] === otherValues?.[index] ? (
            <Value value={values[index]} />
          ) : (
            <Tag>
              <Value value={values[index]} />
            </Tag>
          ))}
      </td>
    ));
  return (
    <div class="frame">
      <table class="data pairs">
        <thead>
          <tr>
            <th colSpan={2} />
            {[a, b].map((name, index) => (
              <th key={index} class="first" colSpan={columns.length}>
                {name}
              </th>
            ))}
          </tr>
          <tr>
            <th>partition</th>
            <th>row</th>
            {[a, b].flatMap((_, side) =>
              columns.map(({ name }, index) => (
                <th key={`${side} ${name}`} class={classes[index]}>
                  {name}
                </th>
              )),
            )}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={index}>
              <td>{row.partition}</td>
              <td class="muted">{row.a ? (row.b ? "changed" : "removed") : "added"}</td>
              {renderSide("del", row.a, row.b)}
              {renderSide("ins", row.b, row.a)}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Differences({ a, b, diff: { listing, totals, rows, key } }: { a: string; b: string; diff: Diff }) {
  const differenceCount = rows.added + rows.removed + rows.changed;
  if (!listing || differenceCount === 0) return <MutedText>No row differs in the columns that both have.</MutedText>;
  const caption =
    differenceCount > listing.rows.length
      ? `The first ${listing.rows.length} of ${formatNumber(differenceCount)}`
      : formatCount(differenceCount, "row");
  return (
    <>
      {totals.length > 0 && (
        <Section title="Totals over the partitions that were read">
          <Table headers={["Column", `#${a}`, `#${b}`, "#Shift"]}>
            {totals.map((total) => (
              <NumericRow
                key={total.column}
                subject={total.column}
                amounts={[total.a, total.b, total.shift].map(formatExactNumber)}
              />
            ))}
          </Table>
        </Section>
      )}
      <Section
        title="Differing rows"
        aside={<span class="muted">{key.length > 0 ? `${caption}, paired by ${key.join(", ")}` : caption}</span>}
      >
        <RowPairs a={a} b={b} listing={listing} />
      </Section>
    </>
  );
}

import type { ApiResponse } from "../../api.ts";

export const Value = ({ value }: { value: string | null | undefined }) =>
  value === null ? <i class="null">NULL</i> : <bdi>{value}</bdi>;

export const getAlignment = ({ isNumeric }: { isNumeric: boolean }): string => (isNumeric ? "number" : "");

export function Rows({ resultTable: { columns, rows } }: { resultTable: ApiResponse<"query"> }) {
  const alignments = columns.map(getAlignment);
  return (
    <div class="frame">
      <table class="data">
        <thead>
          <tr>
            {columns.map(({ name, type }, columnIndex) => (
              <th key={name} class={alignments[columnIndex]}>
                {name}
                <small>{type.toLowerCase()}</small>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, rowIndex) => (
            <tr key={rowIndex}>
              {row.map((value, columnIndex) => (
                <td
                  key={columnIndex}
                  class={alignments[columnIndex]}
                  title={value && value.length > 40 ? value : undefined}
                >
                  <Value value={value} />
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

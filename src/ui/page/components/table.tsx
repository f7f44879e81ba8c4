import type { ComponentChildren } from "preact";

/** A table in a scrolling container. A header that begins with `#` marks a numeric column. */
export const Table = ({ headers, children }: { children: ComponentChildren; headers: readonly string[] }) => (
  <div class="frame">
    <table>
      <thead>
        <tr>
          {headers.map((header, index) => (
            <th key={index} class={header.startsWith("#") ? "number" : undefined}>
              {header.replace(/^#/, "")}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  </div>
);

/** A row of a `Table`: `subject`, followed by one numeric cell for each of `amounts`. */
export const NumericRow = ({ subject, amounts }: { subject: ComponentChildren; amounts: readonly string[] }) => (
  <tr>
    <td>{subject}</td>
    {amounts.map((amount, index) => (
      <td key={index} class="number">
        {amount}
      </td>
    ))}
  </tr>
);

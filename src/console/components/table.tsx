import type { ComponentChildren, VNode } from "preact";

export interface TableColumn<T> {
  title: ComponentChildren;
  /** A `header` cell names its row, and a `numeric` column is right-aligned. */
  kind?: "header" | "numeric";
  render: (row: T) => ComponentChildren;
}

/** A table in a scrolling container, to which `props.class` applies. */
export function Table<T>(props: { label: string; class: string; columns: TableColumn<T>[]; rows: T[] }): VNode {
  const headerCells = props.columns.map(({ title, kind }) => <th class={kind}>{title}</th>);
  const renderCells = (row: T): VNode[] =>
    props.columns.map(({ kind, render }) =>
      kind === "header" ? <th scope="row">{render(row)}</th> : <td class={kind}>{render(row)}</td>,
    );
  return (
    <div class={`scrollable ${props.class}`}>
      <table aria-label={props.label}>
        <thead>
          <tr>{headerCells}</tr>
        </thead>
        <tbody>
          {props.rows.map((row, index) => (
            <tr key={index}>{renderCells(row)}</tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

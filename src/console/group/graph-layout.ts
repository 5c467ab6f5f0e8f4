export interface GridCell {
  column: number;
  row: number;
}

/**
 * Assigns each node a grid cell to the right of all its inputs. `nodes` must be in topological order.
 * The cells between a node and its leftmost input are reserved, so that no edge crosses another node.
 */
export function computeLayout(nodes: readonly { name: string; inputs: readonly string[] }[]): Map<string, GridCell> {
  const layout = new Map<string, GridCell>();
  const isOccupied: boolean[][] = [];
  for (const node of nodes) {
    const inputCells = node.inputs.flatMap((input) => layout.get(input) ?? []);
    const edgeStartColumns = inputCells.map((cell) => cell.column + 1);
    const column = Math.max(0, ...edgeStartColumns);
    const firstColumn = Math.min(column, ...edgeStartColumns);
    let row = inputCells.length === 0 ? 0 : Math.min(...inputCells.map((cell) => cell.row));
    while (isOccupied[row]?.slice(firstColumn, column + 1).includes(true)) row++;
    isOccupied[row] ??= [];
    for (let index = firstColumn; index <= column; index++) isOccupied[row][index] = true;
    layout.set(node.name, { column, row });
  }
  return layout;
}

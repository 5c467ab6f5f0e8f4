import type { RowBuffer } from "../../columnar/row-buffer.ts";
import { assertUnreachable } from "../../common/errors.ts";
import type { OperatorNode, WindowNode } from "../../planner/physical-plan.ts";
import { createExpiryFunction, createSchedule } from "../time-arithmetic.ts";
import { DefaultRowOperator } from "./aggregate/default-row.ts";
import { HashAggregate } from "./aggregate/hash-aggregate.ts";
import { TumblingAggregate } from "./aggregate/tumbling-aggregate.ts";
import { UnboundedAggregate } from "./aggregate/unbounded-aggregate.ts";
import { DeltaStreamOperator } from "./delta-stream.ts";
import { FilterProjectOperator } from "./filter-project.ts";
import { HashJoin } from "./join/hash-join.ts";
import { MaterializeOperator } from "./materialize.ts";
import type { Changelog, EnumerableRelation, Operator } from "./operator.ts";
import { RStreamOperator } from "./rstream.ts";
import { SetOperator } from "./set-operation.ts";
import { TopNOperator } from "./top-n.ts";
import { UnionAllOperator } from "./union-all.ts";
import { AppendOnlyTopN } from "./window/append-only-top-n.ts";
import { FifoWindow } from "./window/fifo-window.ts";
import { HoppingWindow } from "./window/hopping-window.ts";
import { NowWindow } from "./window/now-window.ts";
import { PartitionedWindow } from "./window/partitioned-window.ts";
import { RangeWindow } from "./window/range-window.ts";
import { RowsWindow } from "./window/rows-window.ts";

/** Instantiates `node` with empty state. `inputs` are the instances of its `inputIds`. */
export function createOperator(node: OperatorNode, inputs: readonly Changelog[]): Operator {
  const [input, right] = inputs;
  switch (node.kind) {
    case "filterProject":
      return new FilterProjectOperator(input, node);
    case "window":
      return createWindow(input.output, node);
    case "join":
      return new HashJoin(input, right, node);
    case "aggregate":
      if (node.fusedWindow?.kind === "range")
        return new TumblingAggregate(input.output, node, createSchedule(node.fusedWindow.range));
      return node.fusedWindow ? new UnboundedAggregate(input.output, node) : new HashAggregate(input.output, node);
    case "defaultRow":
      return new DefaultRowOperator(input as EnumerableRelation, node.row);
    case "topN":
      return new TopNOperator(input.output, node.ranking);
    case "unionAll":
      return new UnionAllOperator([input.output, right.output]);
    case "union":
    case "except":
    case "intersect":
      return new SetOperator(node.kind, [input.output, right.output]);
    case "materialize":
      return new MaterializeOperator(input.output);
    case "istream":
    case "dstream":
      return new DeltaStreamOperator(input.output, node.kind === "istream" ? 1 : -1);
    case "rstream":
      return new RStreamOperator(
        input as EnumerableRelation,
        node.period && createSchedule(node.period),
        inputs.slice(1).map(({ output }) => output),
      );
    default:
      return assertUnreachable(node);
  }
}

function createWindow(input: RowBuffer, { window, orderColumnCount, pushedConditions, topN }: WindowNode): Operator {
  switch (window.kind) {
    case "now":
      return new NowWindow(input);
    case "unbounded":
      return topN ? new AppendOnlyTopN(input, topN) : new FifoWindow(input);
    case "rows":
      if (window.partitionColumns.length === 0) return new RowsWindow(input, orderColumnCount, window.rowCount);
      return new PartitionedWindow(input, orderColumnCount, window.partitionColumns, window.rowCount);
    case "range":
      if (window.slide === undefined)
        return new RangeWindow(input, orderColumnCount, createExpiryFunction(window), pushedConditions);
      return new HoppingWindow(input, orderColumnCount, createSchedule(window.slide), createExpiryFunction(window));
    default:
      return assertUnreachable(window);
  }
}

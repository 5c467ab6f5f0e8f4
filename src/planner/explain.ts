import { assertUnreachable } from "../common/errors.ts";
import { formatPeriod } from "../cql/duration.ts";
import { CQL_LIMITS } from "../cql/limits.ts";
import type { Period, WindowSpec } from "../cql/logical-plan.ts";
import type { Expression } from "../expressions/expression.ts";
import { formatExpression, formatLiteral } from "../expressions/formatter.ts";
import { getScalarFunction } from "../expressions/scalar/registry.ts";
import type { AggregateNode, JoinNode, PhysicalNode, PhysicalQuery, Ranking } from "./physical-plan.ts";
import type { Projection } from "./projection.ts";

/** A longer range of copied columns is shown by its first and last names. */
const MAX_LISTED_COLUMNS = 8;

/** A node's output: the lines that describe its subtree, and a name for each column. */
interface Explanation {
  readonly lines: string[];
  readonly names: readonly string[];
}

/** Lists the nodes of `query` in dataflow order, one per line. A second input is indented below its consumer. */
export function explainQuery(query: PhysicalQuery): string {
  if (query.kind === "call") {
    const constants = query.constants.map(({ type, value }) => formatLiteral(type, value)).join(", ");
    const call = `call ${query.function.name}${constants && `[${constants}]`} in ${query.function.file}`;
    return `scan ${query.inputs.join(", ")}\n${call}, once for each instant with a tuple`;
  }
  const stack: Explanation[] = [];
  for (const node of query.nodes) stack.push(explainNode(node, stack.splice(stack.length - node.inputIds.length)));
  return stack[0].lines.join("\n");
}

function explainNode(node: PhysicalNode, [input, right]: readonly Explanation[]): Explanation {
  if (node.kind === "scan") {
    const { inputName, qualifier, fields } = node;
    const prefix = qualifier === undefined ? "" : `${shortenName(qualifier)}.`;
    const names = fields.map(({ name }) => prefix + shortenName(name));
    return { lines: [`scan ${inputName}${qualifier && qualifier !== inputName ? ` as ${qualifier}` : ""}`], names };
  }
  const { names } = input;
  switch (node.kind) {
    case "filterProject": {
      const filter = node.conditions.length > 0 ? `filter ${formatConditions(node.conditions, names)}; ` : "";
      const line = `${filter}project ${formatProjection(node.projection, names) || "no columns"}`;
      return appendLine(input, line, getProjectedNames(node.projection, names));
    }
    case "window": {
      const { window, topN } = node;
      const sortNames = topN?.sortRow.map((expression) => formatExpression(expression, names)) ?? [];
      const retention = topN ? `, retaining the ${formatRanking(topN.ranking, sortNames)}` : "";
      const outputNames = [...names, ...["arrival order", "event time"].slice(0, node.orderColumnCount)];
      return appendLine(input, `window ${formatWindow(window, names)}${retention}`, outputNames);
    }
    case "join":
      return explainJoin(node, input, right);
    case "aggregate":
      return explainAggregate(node, input);
    case "defaultRow":
      return appendLine(input, `default row (${node.row.map((value) => value ?? "NULL").join(", ")}) if empty`);
    case "topN":
      return appendLine(input, formatRanking(node.ranking, names));
    case "union":
    case "unionAll":
    case "except":
    case "intersect":
      return appendLine(input, `${node.kind === "unionAll" ? "union all" : node.kind}:`, names, right);
    case "materialize":
      return appendLine(input, "materialize");
    case "istream":
    case "dstream":
      return appendLine(input, `${node.kind}: output the ${node.kind === "istream" ? "inserted" : "deleted"} rows`);
    case "rstream": {
      const { period, triggers } = node;
      const clauses = [
        period && `every ${formatPeriod(period)}${formatTimeZone(period)}`,
        triggers.length > 0 && `at each instant with a tuple of ${triggers.join(" or ")}`,
      ];
      return appendLine(input, `rstream: output all rows ${clauses.filter(Boolean).join(", and ")}`);
    }
    default:
      return assertUnreachable(node);
  }
}

/** Reuses the lines of `input`, which has no other consumer. */
function appendLine(input: Explanation, line: string, names = input.names, secondInput?: Explanation): Explanation {
  input.lines.push(line);
  for (const nested of secondInput?.lines ?? []) input.lines.push(`  ${nested}`);
  return { lines: input.lines, names };
}

function explainJoin(node: JoinNode, left: Explanation, right: Explanation): Explanation {
  const names = left.names.concat(right.names);
  const keys = node.left.keyColumns.map((column, i) => `${names[column]} = ${right.names[node.right.keyColumns[i]]}`);
  const method = node.lookupColumns ? "lookup" : keys.length > 0 ? "hash" : "nested loop";
  const clauses = [
    `${method} ${node.joinType === "left" ? "left " : ""}join${keys.length > 0 ? ` on ${keys.join(" AND ")}` : ""}`,
    node.conditions.length > 0 && `join filter ${formatConditions(node.conditions, names)}`,
    node.isProbeOnly && "left input not stored",
  ];
  return appendLine(left, `${clauses.filter(Boolean).join("; ")}:`, getProjectedNames(node.projection, names), right);
}

function explainAggregate({ keyColumns, aggregates, fusedWindow }: AggregateNode, input: Explanation): Explanation {
  const keys = keyColumns.map((column) => input.names[column]);
  const calls = aggregates.map(({ name, args, distinct }) => {
    const argumentList = args.map((arg) => formatExpression(arg, input.names)).join(", ");
    return `${name}(${distinct ? "DISTINCT " : ""}${argumentList || "*"})`;
  });
  const clauses = [
    fusedWindow && `window ${formatWindow(fusedWindow, [])}, storing only groups`,
    calls.length > 0 && `aggregate ${calls.join(", ")}`,
    keys.length > 0 && `group by ${keys.join(", ")}`,
  ];
  return appendLine(input, clauses.filter(Boolean).join("; ") || "aggregate", [...keys, ...calls]);
}

/** A computed column is named by its expression. An operator gets parentheses, since it may become an operand. */
function getProjectedNames(projection: Projection, names: readonly string[]): string[] {
  const outputNames: string[] = [];
  for (const item of projection) {
    if (item.kind === "range") {
      for (let column = item.start; column < item.end; column++) outputNames.push(names[column]);
    } else {
      const text = formatExpression(item, names);
      outputNames.push(item.kind === "call" && getScalarFunction(item.name).isOperator ? `(${text})` : text);
    }
  }
  return outputNames;
}

function formatProjection(projection: Projection, names: readonly string[]): string {
  const items = projection.flatMap((item) => {
    if (item.kind !== "range") return formatExpression(item, names);
    const { start, end } = item;
    return end - start > MAX_LISTED_COLUMNS ? [names[start], "…", names[end - 1]] : names.slice(start, end);
  });
  return items.join(", ");
}

function formatConditions(conditions: readonly Expression[], names: readonly string[]): string {
  const texts = conditions.map((condition) => formatExpression(condition, names));
  return texts.length === 1 ? texts[0] : `(${texts.join(") AND (")})`;
}

function formatRanking({ orderKeys, limit }: Ranking, names: readonly string[]): string {
  const keys = orderKeys.map(({ column, descending }) => names[column] + (descending ? " DESC" : ""));
  return `top ${limit} by ${keys.join(", ")}`;
}

function formatWindow(window: WindowSpec, names: readonly string[]): string {
  if (window.kind === "range") {
    const { range, slide } = window;
    return `[RANGE ${formatPeriod(range)}${slide ? ` SLIDE ${formatPeriod(slide)}` : ""}]${formatTimeZone(range, slide)}`;
  }
  if (window.kind !== "rows") return `[${window.kind.toUpperCase()}]`;
  const partition = window.partitionColumns.map((column) => names[column]).join(", ");
  return `[${partition && `PARTITION BY ${partition} `}ROWS ${window.rowCount}]`;
}

function formatTimeZone(...periods: (Period | undefined)[]): string {
  const timeZone = periods.find((period) => period?.timeZone)?.timeZone;
  return timeZone ? ` in ${timeZone}` : "";
}

function shortenName(name: string): string {
  const maxLength = CQL_LIMITS.shortNameLength;
  return name.length > maxLength ? `${name.slice(0, maxLength).toWellFormed()}…` : name;
}

import { getComparator, getTypeKind } from "../../types/sql-types.ts";
import type { Comparator, SqlType } from "../../types/value.ts";
import { BIGINT, DECIMAL, DOUBLE, isNumeric } from "../coercion.ts";
import type { AggregateCall } from "../expression.ts";
import type { RetractableAccumulator, SerializableAccumulator } from "./accumulator.ts";
import { CountAccumulator } from "./count.ts";
import { DistinctAccumulator } from "./distinct.ts";
import * as extrema from "./extremum.ts";
import * as firstLast from "./first-last.ts";
import { CORRELATION, createCovariance, createVariance, MomentsAccumulator, type Statistic } from "./moments.ts";
import { DecimalPercentileAccumulator, PercentileAccumulator } from "./percentile.ts";
import { DecimalSumAccumulator, FloatSumAccumulator, IntegerSumAccumulator } from "./sum.ts";

/** A factory for each retraction mode: rows are never retracted, or the oldest is retracted first, or any is. */
export interface AccumulatorFactories {
  never(): SerializableAccumulator;
  inOrder(): RetractableAccumulator;
  anyOrder(): RetractableAccumulator;
}

export interface AggregateFunction {
  /** The description in docs/cql.md. */
  readonly summary: string;
  /** COUNT also accepts `*`, which is bound as no arguments. */
  readonly arity: number;
  /** Whether the result depends on the order of the rows. */
  readonly isOrderSensitive?: true;
  /** The number of a window's order columns (see WindowNode) that its accumulators for "inOrder" read. */
  readonly orderColumnCount?: 1 | 2;
  /** Returns undefined if it does not accept `argTypes`. */
  getResultType(argTypes: readonly SqlType[]): SqlType | undefined;
  getFactories(call: AggregateCall): AccumulatorFactories;
}

type TypeRule = AggregateFunction["getResultType"];
const getArgumentType: TypeRule = ([type]) => type;
const getStatisticType: TypeRule = (types) => (types.every(isNumeric) ? DOUBLE : undefined);
const getAverageType: TypeRule = (types) => (getTypeKind(types[0]) === "decimal" ? DECIMAL : getStatisticType(types));
const getSumType: TypeRule = (types) => (getTypeKind(types[0]) === "integer" ? BIGINT : getAverageType(types));

function useForAllModes(create: () => RetractableAccumulator & SerializableAccumulator): AccumulatorFactories {
  return { never: create, inOrder: create, anyOrder: create };
}

function defineCount(summary: string): AggregateFunction {
  const factories = useForAllModes(() => new CountAccumulator());
  return { summary, arity: 1, getResultType: () => BIGINT, getFactories: () => factories };
}

function defineSum(summary: string, { isAverage }: { isAverage: boolean }): AggregateFunction {
  const getFactories = ({ args }: AggregateCall): AccumulatorFactories => {
    const kind = getTypeKind(args[0].type);
    if (kind === "integer") return useForAllModes(() => new IntegerSumAccumulator(isAverage));
    return useForAllModes(() => new (kind === "decimal" ? DecimalSumAccumulator : FloatSumAccumulator)(isAverage));
  };
  return { summary, arity: 1, getResultType: isAverage ? getAverageType : getSumType, getFactories };
}

function defineMinMax(summary: string, sign: 1 | -1): AggregateFunction {
  const getFactories = ({ type }: AggregateCall): AccumulatorFactories => {
    const compareAscending = getComparator(type);
    const compare: Comparator = (a, b) => sign * compareAscending(a, b);
    return {
      never: () => new extrema.ExtremumAccumulator(compare),
      inOrder: () => new extrema.MonotonicQueueAccumulator(compare),
      anyOrder: () => new extrema.SortedValuesAccumulator(compare),
    };
  };
  return { summary, arity: 1, orderColumnCount: 1, getResultType: getArgumentType, getFactories };
}

function defineFirstLast(summary: string, sign: 1 | -1): AggregateFunction {
  const factories: AccumulatorFactories = {
    never: () => new firstLast.FirstLastAccumulator(sign),
    inOrder: () => (sign < 0 ? new firstLast.LastValueAccumulator() : new firstLast.FirstValueAccumulator()),
    anyOrder: () => new firstLast.SortedTuplesAccumulator(sign),
  };
  const getFactories = (): AccumulatorFactories => factories;
  return {
    summary,
    arity: 1,
    isOrderSensitive: true,
    orderColumnCount: 2,
    getResultType: getArgumentType,
    getFactories,
  };
}

function definePercentile(summary: string, arity: number): AggregateFunction {
  const getFactories = ({ args: [{ type }, quantileArg] }: AggregateCall): AccumulatorFactories => {
    const quantile = quantileArg?.kind === "literal" ? Number(quantileArg.value) : 0.5;
    const AccumulatorClass = getTypeKind(type) === "decimal" ? DecimalPercentileAccumulator : PercentileAccumulator;
    return useForAllModes(() => new AccumulatorClass(getComparator(type), quantile));
  };
  return { summary, arity, getResultType: getAverageType, getFactories };
}

function defineStatistic(summary: string, arity: number, statistic: Statistic): AggregateFunction {
  const factories = useForAllModes(() => new MomentsAccumulator(statistic));
  return { summary, arity, getResultType: getStatisticType, getFactories: () => factories };
}

/** Stored format: the keys label grouping state in checkpoints, so they must not change. */
export const AGGREGATE_FUNCTIONS: ReadonlyMap<string, AggregateFunction> = new Map([
  ["COUNT", defineCount("The number of rows, or of values that are not NULL.")],
  ["SUM", defineSum("The exact sum.", { isAverage: false })],
  ["AVG", defineSum("The mean.", { isAverage: true })],
  ["MIN", defineMinMax("The minimum.", 1)],
  ["MAX", defineMinMax("The maximum.", -1)],
  ["FIRST", defineFirstLast("The oldest value, by time and then arrival order.", 1)],
  ["LAST", defineFirstLast("The newest value, by time and then arrival order.", -1)],
  ["MEDIAN", definePercentile("The middle value, or the mean of the middle two.", 1)],
  ["PERCENTILE", definePercentile("The linearly interpolated quantile p, from 0 to 1.", 2)],
  ["VAR", defineStatistic("The sample variance. NULL for one value.", 1, createVariance("sample"))],
  ["VAR_POP", defineStatistic("The population variance.", 1, createVariance("population"))],
  ["STDDEV", defineStatistic("The square root of VAR.", 1, createVariance("sample", "sqrt"))],
  ["STDDEV_POP", defineStatistic("The square root of VAR_POP.", 1, createVariance("population", "sqrt"))],
  ["COVAR", defineStatistic("The sample covariance. NULL for one pair.", 2, createCovariance("sample"))],
  ["COVAR_POP", defineStatistic("The population covariance.", 2, createCovariance("population"))],
  ["CORREL", defineStatistic("Pearson's correlation. NULL if x or y is constant.", 2, CORRELATION)],
]);

export function getAggregateFunction({ name }: Pick<AggregateCall, "name">): AggregateFunction {
  return AGGREGATE_FUNCTIONS.get(name) as AggregateFunction;
}

export function getAccumulatorFactories(call: AggregateCall): AccumulatorFactories {
  const factories = getAggregateFunction(call).getFactories(call);
  return call.distinct ? useForAllModes(() => new DistinctAccumulator(factories.anyOrder())) : factories;
}

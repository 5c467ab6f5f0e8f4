import { EvaluationError } from "../../common/errors.ts";
import { formatValue, getTypeKind } from "../../types/sql-types.ts";
import { formatType } from "../../types/type-definition.ts";
import type { SqlType, Value } from "../../types/value.ts";
import { quoteText, ValueError } from "../../types/value-error.ts";
import { NULL_TYPE } from "../coercion.ts";
import {
  canConvert,
  createComparisonConverter,
  createConverter,
  involvesLocalTime,
  isWidening,
} from "../conversions.ts";
import { createLiteral } from "../expression.ts";
import { generateCall } from "./codegen.ts";
import type { ScalarFunction, ScalarFunctionTable } from "./scalar-function.ts";

function defineCast(name: "CAST" | "TRY_CAST", summary: string): ScalarFunction {
  return {
    usage: `${name}(a AS type)`,
    summary,
    formatCall: ([arg], { type }) => `${name}(${arg} AS ${formatType(type)})`,
    checkTypes([arg], type: SqlType) {
      const nullable = name === "TRY_CAST" || arg.nullable;
      if (arg.type === NULL_TYPE) return { type, args: [createLiteral(type, null)], nullable: true };
      if (canConvert(arg.type, type)) return { type, args: [arg], nullable };
      const remedy = getTypeKind(arg.type) === "timestamp" ? " For seconds since 1970, use EXTRACT(EPOCH FROM x)." : "";
      throw new ValueError(`${formatType(arg.type)} cannot be cast to ${formatType(type)}.${remedy}`);
    },
    canThrow: ({ args, type }) => name === "CAST" && !isInfallible(args[0].type, type),
    usesTimeZone: ({ args, type }, zone) => involvesLocalTime(args[0].type, type) && !zone.isAlignedWithUtc(Infinity),
    generateCode([arg], builder, type, zone) {
      if (isWidening(arg.type, type)) return arg.code;
      const convert = createConverter(arg.type, type, zone);
      const castValue = (value: Value): Value => {
        try {
          return convert(value);
        } catch (error) {
          if (!(error instanceof ValueError)) throw error;
          if (name === "TRY_CAST") return null;
          const message = `Cannot CAST ${quoteText(formatValue(arg.type, value))} to ${formatType(type)}.`;
          throw new EvaluationError("EVALUATION_FAILED", `${message} ${error.message} Use TRY_CAST for NULL instead.`);
        }
      };
      return generateCall(castValue, [arg], builder);
    },
  };
}

function isInfallible(from: SqlType, to: SqlType): boolean {
  if (getTypeKind(from) === "integer" && to.size === undefined && getTypeKind(to) !== "integer") return true;
  return isWidening(from, to) || (getTypeKind(to) === "text" && to.size === undefined);
}

export const CASTS: ScalarFunctionTable = {
  CAST: defineCast("CAST", "Converts a value, or blocks the group on failure. `(type)a` also works for numeric types."),
  TRY_CAST: defineCast("TRY_CAST", "Converts a value, or returns NULL on failure."),
  COMPARABLE: {
    usage: "",
    summary: "Internal: the binder inserts it where numbers of different kinds are compared.",
    formatCall: ([arg]) => arg,
    checkTypes: () => undefined,
    generateCode: ([arg], builder, type) => generateCall(createComparisonConverter(arg.type, type), [arg], builder),
  },
};

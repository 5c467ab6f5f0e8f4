import { normalizeDecimalText } from "../../types/number-text.ts";
import { toShortestReal } from "../../types/numeric-types.ts";
import { getTypeKind } from "../../types/sql-types.ts";
import { DOUBLE, INT } from "../coercion.ts";
import { CEILING, DOWN, FLOOR, HALF_UP, type RoundingMode, roundToScale } from "../numeric/decimal-arithmetic.ts";
import { type Integer, toFraction } from "../numeric/fraction.ts";
import { checkOverflow, negate } from "../numeric/integer-arithmetic.ts";
import { canOverflow, checkNumericArgs, type NumericOverloads, selectOverload } from "./arithmetic.ts";
import { generateCall } from "./codegen.ts";
import { coerceArgument, createSignature, type ScalarFunction, type ScalarFunctionTable } from "./scalar-function.ts";

type DoubleFunction = (...args: number[]) => number;

/** Defines a function of `evaluate.length` doubles. Adding zero turns −0 into 0. */
function defineDoubleFunction(usage: string, summary: string, evaluate: DoubleFunction): ScalarFunction {
  return {
    usage,
    summary,
    checkTypes: createSignature(Array(evaluate.length).fill(DOUBLE), DOUBLE),
    generateCode: (args, builder) => `${generateCall(evaluate, args, builder)} + 0`,
  };
}

/** Defines a function whose result has the same kind as its argument. */
function defineOverloaded(usage: string, summary: string, overloads: NumericOverloads): ScalarFunction {
  return {
    usage,
    summary,
    checkTypes: (args) => checkNumericArgs(args, 1),
    generateCode: (args, builder, type) => generateCall(selectOverload(overloads, type), args, builder),
  };
}

/** `round` applies `mode` to a double. A float is rounded by its shortest decimal representation: 1.005 to 1.01. */
function defineRounding(name: string, summary: string, mode: RoundingMode, round: DoubleFunction): ScalarFunction {
  const roundDecimal = (x: string, scale: Integer = 0): string =>
    roundToScale(toFraction(x), Math.max(-400, Math.min(400, Number(scale))), mode);
  const roundInteger = (x: Integer, scale: Integer = 0): Integer =>
    scale >= 0 ? x : checkOverflow(BigInt(roundDecimal(String(x), scale)), `${name}(${x}, ${scale})`);
  const roundFloat = (x: number, scale: Integer = 0): number => {
    if (scale === 0 || !Number.isFinite(x)) return round(x) + 0;
    const factor = 10 ** Number(scale);
    const scaled = x * factor;
    const isFarFromBoundary = Math.abs(scaled) < 1e9 && round(scaled - 1e-6) === round(scaled + 1e-6);
    if (scale > 0 && scale < 16 && isFarFromBoundary) return round(scaled) / factor + 0;
    return Number(roundDecimal(normalizeDecimalText(String(x)), scale));
  };
  const roundReal = (x: number, scale: Integer = 0): number => roundFloat(scale === 0 ? x : toShortestReal(x), scale);
  const overloads: NumericOverloads = [roundInteger, roundFloat, roundDecimal];
  return {
    usage: `${name}(number[, places])`,
    summary,
    checkTypes(args) {
      const call = checkNumericArgs(args.slice(0, 1), 1);
      if (call === undefined || args.length === 1) return call;
      const scale = args.length === 2 ? coerceArgument(args[1], INT) : undefined;
      return scale && { type: call.type, args: [call.args[0], scale] };
    },
    canThrow: ({ type, args }) => getTypeKind(type) === "integer" && args.length > 1,
    generateCode(args, builder, type) {
      if (args[0].type.name === "REAL") return generateCall(roundReal, args, builder);
      return generateCall(selectOverload(overloads, type), args, builder);
    },
  };
}

const roundHalfUp = (x: number): number => Math.sign(x) * Math.round(Math.abs(x));

export const MATH_FUNCTIONS: ScalarFunctionTable = {
  ABS: {
    ...defineOverloaded("ABS(number)", "The absolute value.", [
      (x: Integer) => (x < 0 ? negate(x) : x),
      Math.abs,
      (x: string) => x.replace("-", ""),
    ]),
    canThrow: canOverflow,
  },
  SIGN: defineOverloaded("SIGN(number)", "-1, 0 or 1.", [
    (x: Integer) => Math.sign(Number(x)),
    Math.sign,
    (x: string) => (x === "0" ? x : x[0] === "-" ? "-1" : "1"),
  ]),
  ROUND: defineRounding("ROUND", "Rounds half away from zero. `places` defaults to 0.", HALF_UP, roundHalfUp),
  TRUNC: defineRounding("TRUNC", "Rounds toward zero.", DOWN, Math.trunc),
  FLOOR: defineRounding("FLOOR", "Rounds down.", FLOOR, Math.floor),
  CEIL: defineRounding("CEIL", "Rounds up.", CEILING, Math.ceil),
  DFLOOR: defineDoubleFunction("DFLOOR(number)", "Rounds down, to a DOUBLE.", Math.floor),
  SQRT: defineDoubleFunction("SQRT(number)", "The square root. NaN for a negative number.", Math.sqrt),
  POWER: defineDoubleFunction("POWER(number, exponent)", "The number raised to the exponent.", Math.pow),
  EXP: defineDoubleFunction("EXP(number)", "e raised to the number.", Math.exp),
  LN: defineDoubleFunction("LN(number)", "The natural logarithm.", Math.log),
  LOG10: defineDoubleFunction("LOG10(number)", "The logarithm to base 10.", Math.log10),
  LOG2: defineDoubleFunction("LOG2(number)", "The logarithm to base 2.", Math.log2),
  PI: defineDoubleFunction("PI()", "π.", () => Math.PI),
  SIN: defineDoubleFunction("SIN(radians)", "The sine.", Math.sin),
  COS: defineDoubleFunction("COS(radians)", "The cosine.", Math.cos),
  TAN: defineDoubleFunction("TAN(radians)", "The tangent.", Math.tan),
  COT: defineDoubleFunction("COT(radians)", "The cotangent.", (x) => 1 / Math.tan(x)),
  ASIN: defineDoubleFunction("ASIN(number)", "The inverse sine, in radians.", Math.asin),
  ACOS: defineDoubleFunction("ACOS(number)", "The inverse cosine, in radians.", Math.acos),
  ATAN: defineDoubleFunction("ATAN(number)", "The inverse tangent, in radians.", Math.atan),
  ATAN2: defineDoubleFunction("ATAN2(y, x)", "The angle of the point (x, y), in radians.", Math.atan2),
  SINH: defineDoubleFunction("SINH(number)", "The hyperbolic sine.", Math.sinh),
  COSH: defineDoubleFunction("COSH(number)", "The hyperbolic cosine.", Math.cosh),
  TANH: defineDoubleFunction("TANH(number)", "The hyperbolic tangent.", Math.tanh),
  DEGREES: defineDoubleFunction("DEGREES(radians)", "The angle in degrees.", (x) => (x * 180) / Math.PI),
  RADIANS: defineDoubleFunction("RADIANS(degrees)", "The angle in radians.", (x) => (x / 180) * Math.PI),
};

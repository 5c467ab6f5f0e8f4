// Overflow-checked BIGINT arithmetic. It uses doubles while the result is a safe integer. Adding zero turns −0 into 0.
import { EvaluationError } from "../../common/errors.ts";
import { normalizeInteger } from "../../types/numeric-types.ts";
import type { Integer } from "./fraction.ts";

export function checkOverflow(result: bigint, expressionText: string): Integer {
  if (BigInt.asIntN(64, result) === result) return normalizeInteger(result);
  const message = `${expressionText} overflows BIGINT. Cast an operand to DECIMAL or DOUBLE.`;
  throw new EvaluationError("EVALUATION_FAILED", message);
}

export function add(a: Integer, b: Integer): Integer {
  if (typeof a === "number" && typeof b === "number" && Number.isSafeInteger(a + b)) return a + b;
  return checkOverflow(BigInt(a) + BigInt(b), `${a} + ${b}`);
}

export function subtract(a: Integer, b: Integer): Integer {
  if (typeof a === "number" && typeof b === "number" && Number.isSafeInteger(a - b)) return a - b;
  return checkOverflow(BigInt(a) - BigInt(b), `${a} - ${b}`);
}

export function multiply(a: Integer, b: Integer): Integer {
  if (typeof a === "number" && typeof b === "number" && Number.isSafeInteger(a * b)) return a * b + 0;
  return checkOverflow(BigInt(a) * BigInt(b), `${a} * ${b}`);
}

export function divide(a: Integer, b: Integer): Integer | null {
  if (b === 0) return null;
  if (typeof a === "number" && typeof b === "number") return Math.trunc(a / b) + 0;
  return checkOverflow(BigInt(a) / BigInt(b), `${a} / ${b}`);
}

export function getRemainder(a: Integer, b: Integer): Integer | null {
  if (b === 0) return null;
  if (typeof a === "number" && typeof b === "number") return (a % b) + 0;
  return normalizeInteger(BigInt(a) % BigInt(b));
}

export const negate = (a: Integer): Integer => subtract(0, a);

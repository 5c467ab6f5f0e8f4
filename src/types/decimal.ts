import { Decimal as DecimalJs } from "decimal.js";

export const MAX_DECIMAL_DIGITS = 38;

const rounding = DecimalJs.ROUND_HALF_EVEN;

/** The class of the DECIMAL values that external functions receive: 38 digits, rounded half-even. */
export const Decimal = DecimalJs.clone({ precision: MAX_DECIMAL_DIGITS, rounding, toExpNeg: -100, toExpPos: 100 });
export type Decimal = DecimalJs;

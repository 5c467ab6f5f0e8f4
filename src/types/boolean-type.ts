import { createMismatchError, type TypeDefinition, unboxValue } from "./type-definition.ts";
import { quoteText, ValueError } from "./value-error.ts";

export const BOOLEAN_TYPE: TypeDefinition = {
  kind: "boolean",
  createParser: () => (text) => {
    if (/^(?:true|t|yes|y|on|1)$/i.test(text.trim())) return true;
    if (/^(?:false|f|no|n|off|0)$/i.test(text.trim())) return false;
    throw new ValueError(`${quoteText(text)} is not a BOOLEAN. Use true or false.`);
  },
  createVerifier: (type) => (userValue) => {
    const value = unboxValue(userValue);
    if (typeof value !== "boolean") throw createMismatchError(userValue, type, "a boolean");
    return value;
  },
};

import { foldName, formatSuggestion } from "../../common/identifiers.ts";
import { CqlError } from "../cql-error.ts";
import { CQL_LIMITS, checkLimit } from "../limits.ts";
import type { FunctionDefinition, LogicalCallQuery } from "../logical-plan.ts";
import type * as ast from "../parser/ast.ts";
import type { Catalog } from "./catalog.ts";
import { checkColumnNames } from "./column-names.ts";
import { tryBindLiteral } from "./literals.ts";
import { localizeExpression } from "./local-time.ts";

/** Binds a query that calls an external function. `functions` is keyed by folded name. */
export function bindCallQuery(
  queryName: ast.Token,
  call: ast.CallQuery,
  functions: ReadonlyMap<string, FunctionDefinition>,
  catalog: Catalog,
): LogicalCallQuery {
  const { text, offset } = call.name;
  const definition = functions.get(foldName(text));
  if (definition === undefined) {
    const functionNames = [...functions.values()].map(({ name }) => name);
    const remedy = "Declare it with REGISTER FUNCTION, or in config/ExternalFunctionDefinition.xml.";
    throw new CqlError(offset, `Unknown function ${text}.${formatSuggestion(text, functionNames)} ${remedy}`);
  }
  for (const args of [call.constants, call.streams]) {
    checkLimit("callArguments", args.length, args[CQL_LIMITS.callArguments]?.offset);
  }
  const constants = call.constants.map((node) => {
    const literal = localizeExpression(tryBindLiteral(node), catalog.timeZone);
    if (literal) return { type: literal.type, value: literal.value };
    const message = `The arguments of ${text} in square brackets must be constants, such as 5 or 'text'.`;
    throw new CqlError(node.offset, `${message} Pass streams in parentheses.`);
  });
  const inputs = call.streams.map((stream) => {
    const { name, isStream } = catalog.get(stream);
    if (isStream) return name;
    throw new CqlError(stream.offset, `${text} reads streams, but ${name} is a relation. Add ISTREAM or RSTREAM.`);
  });
  const names = call.aliases ?? definition.fields.map(({ name }) => ({ text: name, offset }));
  if (names.length !== definition.fields.length) {
    const message = `${definition.name} returns ${definition.fields.length} columns, but AS names ${names.length}.`;
    throw new CqlError(names[0].offset, `${message} List one name for each column.`);
  }
  catalog.countImpliedColumns(definition.fields, offset);
  checkColumnNames(names);
  const fields = definition.fields.map((field, i) => ({ ...field, name: names[i].text }));
  catalog.add(queryName, { fields, isStream: true });
  return { kind: "call", name: queryName.text, fields, inputs, function: definition, constants };
}

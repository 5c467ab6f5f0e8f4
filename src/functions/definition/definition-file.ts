// Reads Hitachi's XML file of function definitions.
import { readFile } from "node:fs/promises";
import { join, posix } from "node:path";
import { getErrorMessage, OgawaError } from "../../common/errors.ts";
import { foldName, formatSuggestion, isReservedColumn } from "../../common/identifiers.ts";
import { CQL_LIMITS } from "../../cql/limits.ts";
import type { FunctionDefinition } from "../../cql/logical-plan.ts";
import { parseType } from "../../types/sql-types.ts";
import type { Field } from "../../types/value.ts";
import { parseXml, type XmlElement } from "./xml-parser.ts";

const DEFINITION_FILE = "config/ExternalFunctionDefinition.xml";

/** The element that is allowed at each depth, with its attributes. The root may have any attributes. */
const ELEMENT_RULES: readonly { tag: string; required?: string[]; optional?: string[] }[] = [
  { tag: "ExternalFunctionDefinition" },
  { tag: "FunctionGroup", required: ["name"], optional: ["path"] },
  { tag: "StreamFunction", required: ["name", "class"] },
  { tag: "ReturnInformation", required: ["name", "type"] },
];

/** Returns the functions that the definition file in `home` declares, or none if there is no such file. */
export async function readFunctionDefinitions(home: string): Promise<FunctionDefinition[]> {
  const bytes = await readFile(join(home, DEFINITION_FILE)).catch((error: NodeJS.ErrnoException) =>
    error.code === "ENOENT" ? undefined : rejectFile(undefined, `The file cannot be read (${error.code}).`),
  );
  if (!bytes?.length) return [];
  const roots = await parseXml(bytes, rejectFile);
  for (const root of roots) validateElement(root, 0);
  const groups = roots.flatMap((root) => root.children);
  const functions = groups.flatMap((group) => group.children.map((element) => parseFunction(group, element)));
  assertUniqueNames("function", functions, groups);
  return functions;
}

function validateElement({ tag, line, attributes, children }: XmlElement, depth: number): void {
  const { tag: expectedTag, required, optional = [] } = ELEMENT_RULES[depth] ?? {};
  if (tag !== expectedTag) {
    rejectFile(line, `<${tag}> is not allowed here.${formatSuggestion(tag, expectedTag ? [expectedTag] : [])}`);
  }
  if (required) {
    // Unknown attributes are checked first, because a missing attribute is usually a misspelled one.
    const allowed = [...required, ...optional];
    const unknown = Object.keys(attributes).find((name) => !allowed.includes(name));
    if (unknown) rejectFile(line, `Unknown <${tag}> attribute ${unknown}.${formatSuggestion(unknown, allowed)}`);
    const missing = required.find((name) => attributes[name] === undefined);
    if (missing) rejectFile(line, `<${tag}> needs the attribute ${missing}.`);
    const empty = required.find((name) => attributes[name].trim() === "");
    if (empty) rejectFile(line, `<${tag}> has an empty ${empty} attribute.`);
  }
  for (const child of children) validateElement(child, depth + 1);
}

function parseFunction(group: XmlElement, element: XmlElement): FunctionDefinition {
  const { line, attributes, children } = element;
  const name = `${group.attributes.name}.${attributes.name}`;
  if (children.length === 0 || children.length > CQL_LIMITS.columns) {
    rejectFile(line, `${name} needs 1 to ${CQL_LIMITS.columns} <ReturnInformation> elements, one for each column.`);
  }
  const directory = (group.attributes.path ?? ".").replaceAll("\\", "/");
  const fields = children.map(parseField);
  assertUniqueNames("column", fields, [element]);
  return { name, file: posix.join(directory, attributes.class.replaceAll(".", "/")), fields };
}

function parseField({ line, attributes: { name, type } }: XmlElement): Field {
  if (isReservedColumn(name)) rejectFile(line, `The column name ${name} is reserved. Rename the column.`);
  const typeText = type.replace(/\bNOT\s+NULL$/i, "");
  if (/\bNULL$/i.test(typeText)) rejectFile(line, `A function cannot return NULL. Remove it from ${name}'s type.`);
  try {
    return { name, type: parseType(typeText), nullable: false };
  } catch (error) {
    rejectFile(line, getErrorMessage(error));
  }
}

/** `declarations` were parsed from the children of `parents`, in order. */
function assertUniqueNames(noun: string, declarations: readonly { name: string }[], parents: XmlElement[]): void {
  const linesByName = new Map<string, number>();
  for (const [i, { line }] of parents.flatMap((parent) => parent.children).entries()) {
    const { name } = declarations[i];
    const firstLine = linesByName.get(foldName(name));
    if (firstLine) rejectFile(line, `The ${noun} ${name} is already declared in line ${firstLine}. Rename one.`);
    linesByName.set(foldName(name), line);
  }
}

function rejectFile(line: number | undefined, message: string): never {
  const location = line ? `${DEFINITION_FILE}:${line}` : DEFINITION_FILE;
  throw new OgawaError("INVALID_FUNCTION", `${location}: ${message}`, { file: DEFINITION_FILE });
}

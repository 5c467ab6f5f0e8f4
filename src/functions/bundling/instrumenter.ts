// Adds accessors for module variables and #private fields to a bundle when it is loaded, so that bundles pinned by
// any release have them. Existing accesses are not rewritten, and no line is added before the end of the code.
import { type Class, type Expression, type Identifier, type Node, type Program, parse } from "acorn";
import { ancestor, base, recursive, simple } from "acorn-walk";

/** The variable through which instrumented code reaches its `BundleReflection`. */
export const REFLECTION_VARIABLE = "__ogawaReflection";
/** esbuild wraps a file that is evaluated on first use in one of these. */
const LAZY_WRAPPERS = ["__esm", "__commonJS"];
const IS_RESTORING = `${REFLECTION_VARIABLE}.isRestoring`;

/** Returns a declaration's name in checkpoints, or undefined for one of esbuild's. Positions start at 0. */
type GetStoredName = (name: string, line: number, column: number) => string | undefined;
type NameDeclaration = (identifier: Identifier) => string | undefined;
type Insertion = [offset: number, text: string];

export function instrumentBundle(code: string, getStoredName: GetStoredName): string {
  const program = parse(code, { ecmaVersion: "latest", sourceType: "module", locations: true });
  const nameDeclaration: NameDeclaration = ({ name, loc }) =>
    loc ? getStoredName(name, loc.start.line - 1, loc.start.column) : undefined;
  const insertions: Insertion[] = [[code.length, `\n${createModuleRegistration(program, nameDeclaration)}`]];
  const classNames = new Set<string>();
  ancestor(program, {
    Class(node, _state, ancestors): void {
      const { id } = ancestors.at(-2) as { id?: Node };
      const identifier = id?.type === "Identifier" ? (id as Identifier) : node.id;
      let name = (identifier && nameDeclaration(identifier)) ?? "class";
      while (classNames.has(name)) name += "'";
      classNames.add(name);
      insertions.push(...instrumentClass(node, name));
    },
  });
  insertions.sort(([a], [b]) => a - b);
  return insertions.map(([offset, text], i) => code.slice(insertions[i - 1]?.[0] ?? 0, offset) + text).join("");
}

/** `expression` may refer to the owner of the field as `__object`. */
function createAccessor(name: string, expression: string): string {
  return `[${JSON.stringify(name)}, [(__object) => ${expression}, (__object, __value) => ${expression} = __value]]`;
}

function createModuleRegistration(program: Program, nameDeclaration: NameDeclaration): string {
  const expressionsByName = new Map<string, string>();
  const lazyFiles: string[] = [];
  const addVariable = (identifier: Identifier): void => {
    const name = identifier.name.startsWith("__ogawa") ? undefined : nameDeclaration(identifier);
    if (name) expressionsByName.set(name, identifier.name);
  };
  // acorn-walk visits each binding of a declaration as a VariablePattern, which its types omit.
  const bindingVisitors = { VariablePattern: addVariable };
  recursive(program, undefined, {
    ...bindingVisitors,
    Class(): void {},
    Expression(): void {},
    CatchClause: ({ body }, state, visit) => visit(body, state),
    FunctionDeclaration(node): void {
      if (node.id && program.body.includes(node as never)) addVariable(node.id);
    },
    VariableDeclaration(node, state, visit): void {
      // A `let` in a block is not visible at the end of the module.
      if (node.kind !== "var" && !program.body.includes(node)) return;
      const [{ id, init }] = node.declarations;
      const isLazy = init?.type === "CallExpression" && LAZY_WRAPPERS.includes((init.callee as Identifier).name);
      if (isLazy) {
        lazyFiles.push((id as Identifier).name);
        expressionsByName.set((id as Identifier).name, (id as Identifier).name);
      } else base.VariableDeclaration?.(node, state, visit);
    },
  });
  simple(program, {
    AssignmentExpression({ left }): void {
      if (left.type !== "MemberExpression" || left.computed) return;
      if (!["globalThis", "global"].includes((left.object as Identifier).name)) return;
      const expression = `globalThis.${(left.property as Identifier).name}`;
      expressionsByName.set(expression, expression);
    },
  });
  const accessors = [...expressionsByName].map(([name, expression]) => createAccessor(name, expression));
  return `${REFLECTION_VARIABLE}.registerModule([${accessors}], [${lazyFiles}]);`;
}

/** While `isRestoring`, `new` installs the #private fields, but runs no constructor body. */
function instrumentClass({ body, superClass }: Class, name: string): Insertion[] {
  const insertions: Insertion[] = [];
  const [privateFields, staticPrivateFields, functionFields]: string[][] = [[], [], []];
  let hasConstructor = false;
  for (const member of body.body) {
    if (member.type === "MethodDefinition" && member.kind === "constructor") {
      hasConstructor = true;
      insertions.push([member.value.body.start + 1, ` if (${IS_RESTORING}) return${superClass ? " super()" : ""};`]);
    }
    if (member.type !== "PropertyDefinition") continue;
    const { key, value } = member;
    const fieldName = `${key.type === "PrivateIdentifier" ? "#" : ""}${(key as Identifier).name}`;
    if (key.type === "PrivateIdentifier") {
      (member.static ? staticPrivateFields : privateFields).push(createAccessor(fieldName, `__object.${fieldName}`));
    }
    if (!value || member.static) continue;
    if (value.type.endsWith("FunctionExpression")) functionFields.push(fieldName);
    // Such an initializer may depend on the constructor of a superclass.
    else if (containsThis(value)) insertions.push([value.start, `${IS_RESTORING} ? void 0 : `]);
  }
  const declaration = JSON.stringify({ name, hasConstructor, functionFields });
  const args = `this, ${declaration}, [${privateFields}], [${staticPrivateFields}]`;
  return [...insertions, [body.end - 1, `;static { ${REFLECTION_VARIABLE}.registerClass(${args}); }`]];
}

function containsThis(expression: Expression): boolean {
  let isFound = false;
  simple(expression, { ThisExpression: () => (isFound = true) });
  return isFound;
}

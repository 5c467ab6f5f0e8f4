// Stored format: pinned bundles contain or depend on these values, and later releases must load them unchanged.

/** A bundle imports the package at index `i` of `Bundle.packages` by the specifier `${PACKAGE_PREFIX}${i}`. */
export const PACKAGE_PREFIX = "ogawa-package:";
/** The names that the loader binds for a bundle: `require`, and a function from a file's path to its `import.meta`. */
export const SCOPE_NAMES = { require: "require", getImportMeta: "__ogawaMetaOf" } as const;
/** The variable that replaces `import.meta`. The prelude of each source file declares it. */
export const IMPORT_META_VARIABLE = "__ogawaMeta";
/** The number of lines that the bundler inserts before each source file. Source maps count them. */
export const PRELUDE_LINE_COUNT = 1;
/** The packages that a bundle can import even if the home has no `node_modules`. */
export const PROVIDED_PACKAGES: readonly string[] = ["ogawa", "decimal.js"];

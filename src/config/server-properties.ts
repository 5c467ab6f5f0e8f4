// Loads the server's properties. In increasing precedence: defaults, the file, the environment, the command line.
import { existsSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { Properties } from "properties-file/parser";
import { decodeLossy } from "../common/charset.ts";
import { getErrorMessage, OgawaError } from "../common/errors.ts";
import { formatSuggestion } from "../common/identifiers.ts";
import {
  type Assignment,
  createPropertyError,
  formatUnknownKey,
  parseAssignment,
  rejectHitachiFilter,
  truncateText,
} from "./key-value.ts";
import type { PropertyDefinition, ServerProperties } from "./property-definitions.ts";
import { isHitachiKey, isPropertyKey, PROPERTIES, PROPERTY_KEYS } from "./property-definitions.ts";

type Environment = Readonly<Record<string, string | undefined>>;

/** `ignoredKeys` lists the Hitachi keys that were set, and the `OGAWA_` variables that match no property. */
export function loadServerProperties(
  home: string,
  env: Environment,
  overrides: Record<string, string>,
): { properties: ServerProperties; ignoredKeys: string[] } {
  const ignoredKeys: string[] = [];
  const values: Record<string, unknown> = {};
  const assignments = [
    ...Object.entries<PropertyDefinition>(PROPERTIES).map(([key, { default: value = "" }]) => ({ key, value })),
    ...readPropertiesFile(join(home, "config", "system_config.properties")),
    ...readEnvironment(env, ignoredKeys),
    ...Object.entries(overrides).map(([key, value]) => ({ key, value })),
  ];
  for (const assignment of assignments) {
    const { key } = assignment;
    rejectHitachiFilter(key, assignment);
    if (isPropertyKey(key)) {
      const value = parseAssignment(key, assignment);
      values[key] = value && PROPERTIES[key].type.isPath ? resolve(home, String(value)) : value;
    } else if (isHitachiKey(key)) ignoredKeys.push(key);
    else if (/^stream\..+\./.test(key)) {
      const message = `${truncateText(key)} applies to one stream. Move it to a SET statement in that stream's query file.`;
      throw createPropertyError(assignment, message);
    } else throw createPropertyError(assignment, formatUnknownKey(key, PROPERTY_KEYS));
  }
  const properties = values as ServerProperties;
  validateDependencies(properties);
  return { properties, ignoredKeys };
}

export function getEnvironmentVariableName(key: string): string {
  return `OGAWA_${key.toUpperCase().replaceAll(".", "_")}`;
}

function readPropertiesFile(path: string): Assignment[] {
  if (!existsSync(path)) return [];
  // Java properties files often use a legacy charset. That is harmless in comments, so only properties are checked.
  return parseProperties(decodeLossy(readFileSync(path)), path)
    .nodes.filter((node) => node.type === "property")
    .map(({ key, value, startingLineNumber }) => {
      const assignment = { key, value, origin: `${path}:${startingLineNumber}` };
      if (!/[\0\ufffd]/.test(key + value) || isHitachiKey(key)) return assignment;
      throw createPropertyError(assignment, "This line is not valid UTF-8. Save the file as UTF-8.");
    });
}

function parseProperties(text: string, path: string): Properties {
  try {
    return new Properties(text);
  } catch (error) {
    const remedy = "A \\ starts an escape sequence, so write a path with /.";
    throw new OgawaError("INVALID_PROPERTY", `${path}: ${getErrorMessage(error)}. ${remedy}`);
  }
}

/** An unknown variable is an error if it has a property's prefix. Others may belong to the user's functions. */
function readEnvironment(env: Environment, ignoredKeys: string[]): Assignment[] {
  const knownNames = PROPERTY_KEYS.map(getEnvironmentVariableName);
  const assignments: Assignment[] = [];
  for (const [name, value] of Object.entries(env)) {
    // Compose and systemd files often define empty variables, which must not unset a token from the properties file.
    if (!name.startsWith("OGAWA_") || !value?.trim() || isClientOrKubernetesVariable(name, value)) continue;
    const key = PROPERTY_KEYS[knownNames.indexOf(name)];
    const prefix = `OGAWA_${name.split("_")[1]}_`;
    if (key) assignments.push({ key, value, origin: name });
    else if (!knownNames.some((knownName) => knownName.startsWith(prefix))) ignoredKeys.push(name);
    else {
      const message = `The environment variable ${name} matches no property.${formatSuggestion(name, knownNames)}`;
      throw createPropertyError({ key: name, value }, message);
    }
  }
  return assignments;
}

/** Kubernetes sets variables for each service, which may be named ogawa or ogawa-server. */
function isClientOrKubernetesVariable(name: string, value: string): boolean {
  if (name.endsWith("_PORT") && /^(tcp|udp|sctp):\/\//.test(value)) return true;
  return /^OGAWA_(URL|TOKEN)$|_SERVICE_(HOST|PORT)|_PORT_\d+_(TCP|UDP|SCTP)/.test(name);
}

function validateDependencies(properties: ServerProperties): void {
  for (const key of PROPERTY_KEYS) {
    const definition = PROPERTIES[key];
    if (!("requires" in definition) || properties[key] === undefined) continue;
    const requiredKey = definition.requires;
    if (properties[requiredKey] === undefined) {
      throw new OgawaError("INVALID_PROPERTY", `${key} requires ${requiredKey}. Set both, or neither.`);
    }
    if (requiredKey === "server.token" && properties[key] === properties[requiredKey]) {
      const message = `${key} equals server.token, so it would authorize all requests. Use a different token.`;
      throw new OgawaError("INVALID_PROPERTY", message);
    }
  }
}

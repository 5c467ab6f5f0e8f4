// Selects the time zone of a group's queries, which a registration pins.
import { isDeepStrictEqual } from "node:util";
import type { SetStatement } from "../cql/logical-plan.ts";
import { parseAssignment } from "./key-value.ts";
import type { ServerProperties } from "./property-definitions.ts";

const ZONE_KEYS = ["querygroup.timeZone", "stream.timeZone"] as const;

/** A group's own properties. Those of the request override the `SET` statements. */
interface GroupProperties {
  readonly settings: readonly SetStatement[];
  readonly properties: Readonly<Record<string, string>>;
}

/**
 * `previous` describes the definition that a replacement replaces. Its zone is retained unless the group's own zone
 * properties change, so that an unrelated edit resets no query. Throws INVALID_PROPERTY.
 */
export function selectGroupTimeZone(
  server: ServerProperties,
  group: GroupProperties,
  previous?: GroupProperties & { readonly timeZone: string },
): string {
  const zones = parseZones(group);
  if (previous && isDeepStrictEqual(zones, parseZones(previous))) return previous.timeZone;
  const [queryZone, streamZone] = ZONE_KEYS.map((key, i) => zones[i] ?? server[key]);
  return queryZone ?? streamZone ?? "UTC";
}

/** Returns the value of each of ZONE_KEYS. */
function parseZones({ settings, properties }: GroupProperties): (string | undefined)[] {
  const assignments = [...settings, ...Object.entries(properties).map(([key, value]) => ({ key, value }))];
  return ZONE_KEYS.map((key) => {
    const assignment = assignments.findLast((candidate) => candidate.key === key);
    return assignment && (parseAssignment(key, assignment) as string | undefined);
  });
}

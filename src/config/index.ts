export { type GroupSettings, resolveGroupSettings, type StreamSettings } from "./group-settings.ts";
export { selectGroupTimeZone } from "./group-time-zone.ts";
export type { ServerProperties } from "./property-definitions.ts";
export { loadServerProperties } from "./server-properties.ts";

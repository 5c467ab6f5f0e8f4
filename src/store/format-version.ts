/**
 * Records of earlier versions are read as they are, so an upgrade only stores this number. It must do so before any other
 * write, because the number is what makes an older release reject records that it would misread.
 */
export const FORMAT_VERSION = 2;

/** Throws unless this release can read format `version`. `location` names the data in the error message. */
export function checkFormatVersion(version: number, location: string): number {
  if (Number.isInteger(version) && version >= 1 && version <= FORMAT_VERSION) return version;
  throw new Error(
    version > FORMAT_VERSION
      ? `${location} has format version ${version}, and this release reads up to ${FORMAT_VERSION}. Upgrade Ogawa.`
      : `${location} is damaged: its format version is unreadable. Restore it from a backup.`,
  );
}

/** Routes are in the URL fragment, so the server has to serve only `/`. */
export function createHref(...segments: string[]): string {
  return `#/${segments.map(encodeURIComponent).join("/")}`;
}

export function navigateTo(...segments: string[]): void {
  location.hash = createHref(...segments);
}

export function parseRoute(): string[] {
  try {
    return location.hash.slice(2).split("/").map(decodeURIComponent);
  } catch {
    // A malformed percent escape falls back to the overview page.
    return [];
  }
}

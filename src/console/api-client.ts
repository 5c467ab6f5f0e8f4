import { ApiError, Client } from "../client/index.ts";

/** The token is kept in session storage, so it is discarded when the tab closes. */
const TOKEN_KEY = "ogawa.token";
/** The server that served this page, including the path prefix of a reverse proxy. */
const SERVER_URL = new URL(".", location.href).href;

export function getToken(): string | undefined {
  return sessionStorage.getItem(TOKEN_KEY) || undefined;
}

export function storeToken(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token);
}

export function createClient(): Client {
  return new Client({ url: SERVER_URL, token: getToken() });
}

export function hasErrorCode(error: unknown, ...codes: ApiError["code"][]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

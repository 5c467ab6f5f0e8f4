import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { getToken, storeToken } from "../api-client.ts";
import { Logo } from "./logo.tsx";

/** `error` is the server's 401 or 403. It is displayed only after a token has been tried. */
export function SignIn({ error, onSignIn }: { error: Error; onSignIn: () => Promise<void> }): VNode {
  const [token, setToken] = useState("");
  const [wasRejected, setRejected] = useState(getToken() !== undefined);
  const handleSubmit = async (event: Event): Promise<void> => {
    event.preventDefault();
    storeToken(token.trim());
    await onSignIn();
    setRejected(true);
  };
  return (
    <form class="card stack sign-in" onSubmit={handleSubmit}>
      <Logo />
      <p>
        This server requires a token. Enter its <code>server.token</code>, or its <code>server.readToken</code> for
        read-only access.
      </p>
      <input
        type="password"
        aria-label="Token"
        placeholder="Token"
        required
        pattern="[ -~]+"
        title="A token consists of printable ASCII characters."
        value={token}
        onInput={(event) => setToken(event.currentTarget.value)}
      />
      {wasRejected && (
        <p class="notice error" role="alert">
          {error.message}
        </p>
      )}
      <button type="submit" class="primary">
        Sign in
      </button>
    </form>
  );
}

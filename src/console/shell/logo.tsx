import type { VNode } from "preact";
import { createHref } from "../router.ts";

export function Logo(): VNode {
  return (
    <a class="logo" href={createHref()}>
      <img src="console/icon.svg" alt="" width="28" height="28" />
      Ogawa
    </a>
  );
}

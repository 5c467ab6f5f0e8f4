import { render } from "preact";
import { parseRoute } from "./router.ts";
import { App } from "./shell/app.tsx";

// By default, the browser navigates to a file that is dropped outside a drop zone.
for (const type of ["dragover", "drop"] as const) {
  addEventListener(type, (event) => {
    const isDropZone = event.target instanceof HTMLInputElement && event.target.type === "file";
    if (!isDropZone && event.dataTransfer?.types.includes("Files")) event.preventDefault();
  });
}

const renderApp = (): void => render(<App route={parseRoute()} />, document.getElementById("app") as HTMLElement);
addEventListener("hashchange", renderApp);
renderApp();

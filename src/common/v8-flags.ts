// The heaps are small, and V8 counts short-lived buffers against them, so by default it runs a full GC every few
// requests. A scavenge finds so few live objects that waking helper threads costs more than it saves.
const HEAP_FLAGS = ["--heap-growing-percent=400", "--no-parallel-scavenge"];

/** Without the last flag, every 64 MB of request bodies would still force a full GC. */
export const SERVER_V8_FLAGS = [...HEAP_FLAGS, "--external-memory-accounted-in-global-limit"];
/** A small young generation frees buffers early. The server needs a large one for its concurrent requests. */
export const RUNNER_V8_FLAGS = [...HEAP_FLAGS, "--semi-space-growth-factor=1"];

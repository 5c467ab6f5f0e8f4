import type { Micros } from "../../../types/value.ts";
import { FifoWindow } from "./fifo-window.ts";

/** NOW: contains one instant's tuples, late or not, which expire in a follow-up instant with the same time. */
export class NowWindow extends FifoWindow {
  override step(time: Micros): void {
    while (this.tuples.size > 0) this.evictOldest();
    this.insertTuples(time, 0);
  }

  getNextTimerTime(): Micros {
    return this.tuples.getOldestTime();
  }
}

// The life of one view: its requests and timers end when the next view opens.

import { call, query } from "./api.js";

export class Scope {
  #controller = new AbortController();
  signal = this.#controller.signal;

  /** `report` is given each failure, and null after a success. */
  constructor(report) {
    this.report = report;
  }

  get(path, parameters) {
    return call("GET", path + query(parameters), null, this.signal);
  }

  async attempt(work) {
    try {
      await work();
      if (!this.signal.aborted) this.report(null);
    } catch (error) {
      if (!this.signal.aborted) this.report(error);
    }
  }

  /** Now, and then every so many seconds while the tab is showing. */
  async every(seconds, work) {
    await this.attempt(work);
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, seconds * 1000));
      if (this.signal.aborted) return;
      if (!document.hidden) await this.attempt(work);
    }
  }

  end() {
    this.#controller.abort();
  }
}

// The totals, the choice of what shares are of, and the sentence that names that base.

import { byId, make, sum } from "./dom.js";
import { MEASURES } from "./selection.js";

export class Header {
  constructor(selection) {
    Object.assign(this, { selection, profile: selection.profile });
    const { compiles, memory, isComparison } = this.profile;
    const isOffered = (name) => {
      const { isTime, total } = selection.measures[name];
      if (!isTime) return memory;
      return name === "running" || total || (name === "compiling" && compiles.length);
    };
    this.names = Object.keys(MEASURES).filter(isOffered);
    const buttons = this.names.map((measureName) => {
      const onclick = () => selection.change({ measureName });
      return make("button", { type: "button", id: `show-${measureName}`, onclick });
    });
    byId("measures").append(...buttons);
    byId("measures").hidden = this.names.length < 2;
    byId("base").hidden = isComparison;
  }

  update() {
    const { measures, measure } = this.selection;
    for (const name of this.names) {
      const { label, total, write } = measures[name];
      const title = name === "peak" && this.#holders() > 1 ? "Sum of peaks" : label;
      byId(`show-${name}`).replaceChildren(title, make("b", {}, ` ${write(total)}`));
      byId(`show-${name}`).ariaPressed = name === measure.name;
    }
    byId("totals").textContent = this.profile.isComparison ? this.profile.remarks : this.#totals();
    if (!this.profile.isComparison) byId("base").textContent = this.#base();
  }

  #processes() {
    return this.profile.processes.filter((_, at) => !this.selection.hidden.processes.has(at));
  }

  #holders() {
    return this.#processes().filter(({ hasMemory }) => hasMemory).length;
  }

  /** As the title of `report` has them. */
  #totals() {
    const { selection, profile } = this;
    const sampled = sum(selection.seconds);
    if (profile.hasCounts) return `a total count of ${profile.write(sampled)}`;
    if (!selection.isWholeRun) {
      const [from, to] = selection.range;
      return `${sampled.toFixed(2)} s of sampled time from ${from} to ${to} s`;
    }
    const processes = this.#processes();
    // A process's own clock cannot be shared out among threads or states.
    const rest = selection.isPartial ? 0 : Math.max(0, sum(processes.map((x) => x.unsampled)));
    const duration = covered(processes.flatMap(({ spans }) => spans));
    return [
      `${(sampled + rest).toFixed(2)} s of ${profile.clock}`,
      duration ? ` in ${duration.toFixed(2)} s` : "",
      rest >= 0.0005 ? ` · ${profile.write(rest)} unsampled` : "",
      selection.isEverything ? ` · ${profile.remarks}` : "",
    ].join("");
  }

  #base() {
    const { measure, isEverything, isPartial } = this.selection;
    const { name, what, isTime, total, write } = measure;
    if (isTime) {
      const kind = `${isEverything ? "" : "selected "}${this.profile.hasCounts ? "count" : what}`;
      const waits = this.profile.hasWaits ? ", with each thread's waits" : "";
      return `Shares are of the ${kind}, ${write(total)}${waits}`;
    }
    const isSum = name === "peak" && this.#holders() > 1;
    const kind = isSum ? `sum of ${this.#holders()} processes' own peaks` : what;
    const scope = isPartial ? ". Memory is that of the whole run, and of all threads" : "";
    return `Shares are of the ${kind}, ${write(total)}${scope}`;
  }
}

/** The time in at least one of the spans. */
function covered(spans) {
  let [total, reached] = [0, -Infinity];
  for (const [start, end] of spans.toSorted((a, b) => a[0] - b[0])) {
    total += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return total;
}

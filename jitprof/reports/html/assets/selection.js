// The page's one selection, and the amounts that follow from it. Every panel reads them here.

import { sizeText, sum } from "./dom.js";

/** What shares can be of. The phases are in the order of `PageStack.phase`. */
export const MEASURES = {
  running: { label: "Running", what: "running time", phase: 0 },
  compiling: { label: "Compile time", what: "compile time", phase: 1 },
  importing: { label: "Import time", what: "import time", phase: 2 },
  jitprof: { label: "jitprof", what: "time that jitprof took", phase: 3 },
  peak: { label: "Peak", what: "memory held at the peak" },
  end: { label: "End", what: "memory held at the end" },
  churn: { label: "Churn", what: "memory allocated and freed again" },
};

export class Selection {
  hidden = { threads: new Set(), processes: new Set(), states: new Set() };
  measureName = "running";
  words = "";

  constructor(profile, onChange) {
    Object.assign(this, { profile, onChange, first: 0, end: profile.binCount });
    this.#sum();
  }

  /** Sets any of `first` and `end`, which are bins, `measureName` and the `words` of a search. */
  change(changes) {
    Object.assign(this, changes);
    this.#sum();
    this.onChange(changes);
  }

  /** Hides or shows one of the "threads", "processes" or "states". */
  toggle(kind, index) {
    if (!this.hidden[kind].delete(index)) this.hidden[kind].add(index);
    this.change({});
  }

  /** In seconds. */
  get range() {
    const { start, binSeconds } = this.profile;
    return [this.first, this.end].map((bin) => Number((start + bin * binSeconds).toFixed(9)));
  }

  get isWholeRun() {
    return this.first === 0 && this.end === this.profile.binCount;
  }

  /** Whether it splits the time or the memory of a process. */
  get isPartial() {
    return !this.isWholeRun || this.hidden.threads.size + this.hidden.states.size > 0;
  }

  get isEverything() {
    return !this.isPartial && !this.hidden.processes.size;
  }

  /** Whether the search, if there is one, finds something of this name and place. */
  finds({ name, place }) {
    return `${name}\n${place}`.toLowerCase().includes(this.words.toLowerCase());
  }

  /** Whether a stack has a frame that the search finds, or there is no search. */
  findsStack(stack) {
    return !this.isFound || this.foundNodes[this.profile.stackNode[stack]] > 0;
  }

  /** Whether the timeline marks a stack's time as what the page is showing. */
  marks(stack) {
    const { phase = this.profile.stackPhase[stack] } = this.measure;
    return phase === this.profile.stackPhase[stack] && this.#keeps(stack) && this.findsStack(stack);
  }

  /** The share of one compile that is selected. */
  shareOfCompile({ process, thread, spans }) {
    const { threads, processes, states } = this.hidden;
    const isHidden = states.has(this.profile.states.indexOf("compiler"));
    if (isHidden || threads.has(thread) || processes.has(process)) return 0;
    if (this.isWholeRun) return 1;
    const whole = sum(spans.map(([start, end]) => end - start));
    return whole > 0 ? this.overlap(spans) / whole : 0;
  }

  /** How much of some spans of time lies in the range. */
  overlap(spans) {
    const [from, to] = this.isWholeRun ? [-Infinity, Infinity] : this.range;
    return sum(spans.map(([start, end]) => Math.max(0, Math.min(end, to) - Math.max(start, from))));
  }

  #keeps(stack) {
    const { stackThread, stackProcess, stackState } = this.profile;
    const { threads, processes, states } = this.hidden;
    const isHidden = threads.has(stackThread[stack]) || states.has(stackState[stack]);
    return !isHidden && !processes.has(stackProcess[stack]);
  }

  #sum() {
    const { spotStack, stackCount, functions, frameFunction } = this.profile;
    /** The selected seconds of each spot and of each stack, in every phase. */
    this.spots = this.#secondsInRange().map((time, at) => (this.#keeps(spotStack[at]) ? time : 0));
    this.seconds = new Float64Array(stackCount);
    this.spots.forEach((seconds, spot) => {
      this.seconds[spotStack[spot]] += seconds;
    });
    this.measures = Object.fromEntries(Object.keys(MEASURES).map((x) => [x, this.#measure(x)]));
    this.measure = this.measures[this.measureName];
    this.isFound = this.words ? functions.map((each) => this.finds(each)) : null;
    const isFound = (frame) => this.isFound[frameFunction[frame]];
    this.foundNodes = this.isFound && this.profile.innermost(isFound);
  }

  #secondsInRange() {
    const { spotSeconds, binStart, cellSpot, cellTime } = this.profile;
    if (this.isWholeRun) return Float64Array.from(spotSeconds);
    const microseconds = new Float64Array(spotSeconds.length);
    for (let at = binStart[this.first]; at < binStart[this.end]; at++) {
      microseconds[cellSpot[at]] += cellTime[at];
    }
    return microseconds.map((each) => each / 1e6);
  }

  /** An amount for each stack, their total, and words for them. */
  #measure(name) {
    const { profile } = this;
    const { phase, what } = MEASURES[name];
    const isTime = phase !== undefined;
    const amounts = isTime
      ? this.seconds.map((seconds, stack) => (profile.stackPhase[stack] === phase ? seconds : 0))
      : this.#bytes(profile.memory?.bytes[name] ?? []);
    const none = isTime ? "There are no samples here." : `There is no sampled ${what}.`;
    const write = isTime ? profile.write : sizeText;
    return { ...MEASURES[name], name, isTime, amounts, total: sum(amounts), write, none };
  }

  /** The stacks that allocated come last. They have a process, but no thread, state or time. */
  #bytes(bytes) {
    const { stackCount, stackProcess } = this.profile;
    const amounts = new Float64Array(stackCount);
    amounts.set(bytes, stackCount - bytes.length);
    return amounts.map((each, stack) =>
      this.hidden.processes.has(stackProcess[stack]) ? 0 : each,
    );
  }
}

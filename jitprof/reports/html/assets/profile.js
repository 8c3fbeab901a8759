// The page's data, and sums over it. reports/html/data.py says what each part holds.

import { byId, secondsText, sizeText } from "./dom.js";

const MICROSECOND = 1e-6;

async function inflated(id) {
  const text = atob(byId(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream);
}

/** Each column has all its low bytes first, then all its second bytes, and so on. */
function splitColumns(bytes, lengths) {
  const columns = {};
  let start = 0;
  for (const [name, length] of Object.entries(lengths)) {
    const column = new Uint32Array(length);
    for (let shift = 0; shift < 32; shift += 8, start += length) {
      for (let row = 0; row < length; row++) column[row] |= bytes[start + row] << shift;
    }
    columns[name] = column;
  }
  return columns;
}

const countText = (count) => count.toLocaleString("en", { maximumFractionDigits: 3 });

export class Profile {
  static async read() {
    const facts = await (await inflated("facts")).json();
    const bytes = new Uint8Array(await (await inflated("columns")).arrayBuffer());
    return new Profile(facts, splitColumns(bytes, facts.lengths));
  }

  constructor(facts, columns) {
    Object.assign(this, facts, columns);
    this.stackCount = this.stackNode.length;
    this.isComparison = facts.oldSeconds !== null;
    // Where a file states no unit, all "seconds" are its counts.
    this.hasCounts = facts.unit === "count";
    this.write = this.hasCounts ? countText : secondsText;
    this.measureName = "time";
    this.nodeSize = this.subtreeSums(new Uint32Array(this.nodeBack.length).fill(1));
    this.#numberCells();
    this.filter({ first: 0, end: this.binCount, threads: new Set(), states: new Set() });
  }

  /** What the flame graph and the source show: an amount for each stack, and words for it. */
  get measure() {
    if (this.measureName !== "time") return this.#bytes(this.measureName);
    const words = { what: "the time", none: "There are no samples here." };
    return { isTime: true, amounts: this.seconds, total: this.total, write: this.write, ...words };
  }

  /** The stacks that allocated come last. No filter applies: they have no thread and no time. */
  #bytes(name) {
    const bytes = this.memory.bytes[name];
    const amounts = new Float64Array(this.stackCount);
    amounts.set(bytes, this.stackCount - bytes.length);
    const total = bytes.reduce((sum, each) => sum + each, 0);
    const how = name === "allocated" ? name : `held at the ${name}`;
    const words = { what: `the ${sizeText(total)} ${how}`, none: `No sampled memory was ${how}.` };
    return { isTime: false, amounts, total, write: sizeText, ...words };
  }

  /** Nodes are in depth-first order from the root, 0. So a subtree is a run of `nodeSize` nodes. */
  childrenOf(node) {
    const [children, end] = [[], node + this.nodeSize[node]];
    for (let at = node + 1; at < end; at += this.nodeSize[at]) children.push(at);
    return children;
  }

  parentOf(node) {
    return node - this.nodeBack[node];
  }

  /** From an amount for each stack, the amount that ends in each node. */
  byNode(amounts) {
    const sums = new Float64Array(this.nodeBack.length);
    amounts.forEach((amount, stack) => {
      sums[this.stackNode[stack]] += amount;
    });
    return sums;
  }

  /** From an amount for each node, that of each subtree. */
  subtreeSums(own) {
    const sums = own.slice();
    for (let node = sums.length - 1; node; node--) sums[this.parentOf(node)] += sums[node];
    return sums;
  }

  #numberCells() {
    this.binStart = new Uint32Array(this.binCount + 1);
    this.binSize.forEach((size, bin) => {
      const start = this.binStart[bin];
      this.binStart[bin + 1] = start + size;
      for (let at = start + 1; at < start + size; at++) this.cellSpot[at] += this.cellSpot[at - 1];
    });
  }

  /** Keeps the bins from `first` up to `end`, less the threads and states that are named. */
  filter({ first, end, threads, states }) {
    const isWhole = first === 0 && end === this.binCount;
    const spots = isWhole ? Float64Array.from(this.spotSeconds) : this.#spotsIn(first, end);
    this.seconds = new Float64Array(this.stackCount);
    this.stateSeconds = new Float64Array(this.states.length);
    spots.forEach((seconds, spot) => {
      const stack = this.spotStack[spot];
      const kept = threads.has(this.stackThread[stack]) ? 0 : seconds;
      this.stateSeconds[this.stackState[stack]] += kept;
      spots[spot] = states.has(this.stackState[stack]) ? 0 : kept;
      this.seconds[stack] += spots[spot];
    });
    this.spots = spots;
    this.total = this.seconds.reduce((sum, seconds) => sum + seconds, 0);
  }

  #spotsIn(first, end) {
    const spots = new Float64Array(this.spotStack.length);
    for (let at = this.binStart[first]; at < this.binStart[end]; at++) {
      spots[this.cellSpot[at]] += this.cellTime[at] * MICROSECOND;
    }
    return spots;
  }

  /** For each lane, the seconds of state `s` in bin `b` at `b * states.length + s`. */
  lanes() {
    const stateCount = this.states.length;
    const lanes = this.threads.map(() => new Float32Array(this.binCount * stateCount));
    for (let bin = 0; bin < this.binCount; bin++) {
      for (let at = this.binStart[bin]; at < this.binStart[bin + 1]; at++) {
        const stack = this.spotStack[this.cellSpot[at]];
        const place = bin * stateCount + this.stackState[stack];
        lanes[this.stackThread[stack]][place] += this.cellTime[at] * MICROSECOND;
      }
    }
    return lanes;
  }

  /** Self and total amounts by `keyOfFrame`, which is below `count`. Recursion counts once. */
  sums(keyOfFrame, count, amounts = this.seconds) {
    const own = this.byNode(amounts);
    const below = this.subtreeSums(own);
    const [self, total] = [new Float64Array(count), new Float64Array(count)];
    const countedUpTo = new Uint32Array(count);
    for (let node = 1; node < own.length; node++) {
      const key = keyOfFrame[this.nodeFrame[node]];
      self[key] += own[node];
      if (node < countedUpTo[key]) continue;
      total[key] += below[node];
      countedUpTo[key] = node + this.nodeSize[node];
    }
    return { self, total };
  }

  /** Of the functions that pass the test, or null. Each is charged for the others that it calls. */
  hottestFunction(test) {
    const passes = this.functions.map(test);
    const charged = new Float64Array(passes.length);
    const own = this.byNode(this.measure.amounts);
    const innermost = new Int32Array(own.length).fill(-1);
    for (let node = 1; node < own.length; node++) {
      const index = this.frameFunction[this.nodeFrame[node]];
      innermost[node] = passes[index] ? index : innermost[this.parentOf(node)];
      if (innermost[node] >= 0) charged[innermost[node]] += own[node];
    }
    const most = charged.reduce((most, amount) => Math.max(most, amount), 0);
    return most ? charged.indexOf(most) : null;
  }

  /** Which functions a search finds, and the measure of the stacks that pass through any. */
  search(words) {
    const wanted = words.toLowerCase();
    const isFound = this.functions.map(({ name, place }) =>
      `${name}\n${place}`.toLowerCase().includes(wanted),
    );
    const keys = this.frameFunction.map((index) => isFound[index]);
    return { isFound, amount: this.sums(keys, 2, this.measure.amounts).total[1] };
  }
}

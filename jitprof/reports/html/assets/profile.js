// The page's data. reports/html/data.py says what each part holds.

import { byId, largest, secondsText } from "./dom.js";
import { Nodes } from "./nodes.js";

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
    this.calls = new Nodes(this.nodeBack);
    this.parts = new Nodes(this.partBack);
    this.binSeconds = this.duration / this.binCount;
    this.#numberCells();
    this.#numberBoxes();
  }

  #numberCells() {
    this.binStart = new Uint32Array(this.binCount + 1);
    this.binSize.forEach((size, bin) => {
      const start = this.binStart[bin];
      this.binStart[bin + 1] = start + size;
      for (let at = start + 1; at < start + size; at++) this.cellSpot[at] += this.cellSpot[at - 1];
    });
  }

  /** A box is what the flame graph merges frames by: a function, or one of its signatures. */
  #numberBoxes() {
    this.signaturesOf = this.functions.map(() => new Map());
    this.frameFunction.forEach((index, frame) => {
      const signature = this.frameSignature[frame];
      if (signature) this.signaturesOf[index].set(signature, Boolean(this.frameIsGuest[frame]));
    });
    this.boxes = this.functions.map(({ name }, index) => ({ index, name }));
    const numbers = new Map();
    this.frameBox = this.frameFunction.map((index, frame) => {
      const signature = this.frameIsGuest[frame] ? 0 : this.frameSignature[frame];
      if (!signature || this.signaturesOf[index].size < 2) return index;
      const [key, name] = [`${index} ${signature}`, this.functions[index].name];
      if (!numbers.has(key)) {
        numbers.set(key, this.boxes.push({ index, name: name + this.signatures[signature] }) - 1);
      }
      return numbers.get(key);
    });
  }

  /** From an amount for each stack, the amount that ends in each node. */
  byNode(amounts) {
    return this.calls.gathered(amounts, this.stackNode);
  }

  /** Self and total of the stacks' amounts by `keyOfFrame`, which is below `count`. */
  sums(amounts, keyOfFrame, count) {
    return this.calls.sums(this.byNode(amounts), (node) => keyOfFrame[this.nodeFrame[node]], count);
  }

  /** For each node, the innermost on its path whose frame passes the test, or else 0. */
  innermost(test) {
    const found = new Uint32Array(this.nodeBack.length);
    for (let node = 1; node < found.length; node++) {
      found[node] = test(this.nodeFrame[node]) ? node : found[this.calls.parentOf(node)];
    }
    return found;
  }

  /** Of the functions that pass the test, or null. Each is charged for the others that it calls. */
  hottestFunction(amounts, test) {
    const passes = this.functions.map(test);
    const innermost = this.innermost((frame) => passes[this.frameFunction[frame]]);
    const charged = new Float64Array(passes.length);
    amounts.forEach((amount, stack) => {
      const node = innermost[this.stackNode[stack]];
      if (node) charged[this.frameFunction[this.nodeFrame[node]]] += amount;
    });
    return largest(charged) ? charged.indexOf(largest(charged)) : null;
  }
}

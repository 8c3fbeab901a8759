// Sums over a tree whose nodes are numbered depth first from the root, 0.

export class Nodes {
  /** `backs` says of each node how far back its parent is. */
  constructor(backs) {
    this.backs = backs;
    // A subtree is a run of this many nodes.
    this.sizes = this.subtreeSums(new Uint32Array(backs.length).fill(1));
  }

  parentOf(node) {
    return node - this.backs[node];
  }

  childrenOf(node) {
    const [children, end] = [[], node + this.sizes[node]];
    for (let at = node + 1; at < end; at += this.sizes[at]) children.push(at);
    return children;
  }

  /** From amounts and the node of each, the amount at each node. */
  gathered(amounts, nodes) {
    const sums = new Float64Array(this.backs.length);
    amounts.forEach((amount, at) => {
      sums[nodes[at]] += amount;
    });
    return sums;
  }

  /** From an amount for each node, that of each subtree. */
  subtreeSums(own) {
    const sums = own.slice();
    for (let node = sums.length - 1; node > 0; node--) sums[this.parentOf(node)] += sums[node];
    return sums;
  }

  /** Self and total amounts by `keyOf(node)`, which is below `count`. Recursion counts once. */
  sums(own, keyOf, count) {
    const below = this.subtreeSums(own);
    const [self, total] = [new Float64Array(count), new Float64Array(count)];
    const countedUpTo = new Uint32Array(count);
    for (let node = 1; node < own.length; node++) {
      const key = keyOf(node);
      self[key] += own[node];
      if (node < countedUpTo[key]) continue;
      total[key] += below[node];
      countedUpTo[key] = node + this.sizes[node];
    }
    return { self, total };
  }
}

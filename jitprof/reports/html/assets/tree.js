// The flame graph's tree of functions, from the roots down or from the leaves up. A node finds its
// children only when they are asked for, since most of a large tree is too narrow to draw.

export class CallNode {
  #children = null;

  /** `members` are the profile's nodes that it merges or, if inverted, the leaves under them. */
  constructor(tree, parent, frame) {
    const { frameBox, frameFunction, frameInlined, frameSignature } = tree.profile;
    Object.assign(this, { tree, parent, depth: parent ? parent.depth + 1 : 0 });
    Object.assign(this, { box: frameBox[frame], index: frameFunction[frame] });
    // The signature is 0 unless all the merged frames have the same one.
    Object.assign(this, { isInlined: frameInlined[frame], signature: frameSignature[frame] });
    Object.assign(this, { members: [], width: 0, amount: 0, oldSeconds: 0, start: 0 });
  }

  add(member) {
    this.members.push(member);
    this.amount += this.tree.amounts[member];
    this.oldSeconds += this.tree.olds[member];
    this.width += this.tree.widths[member];
  }

  get children() {
    this.#children ??= this.#findChildren();
    return this.#children;
  }

  #findChildren() {
    const { profile, isInverted, widths, cursors } = this.tree;
    const found = new Map();
    const addToChild = (node, member) => {
      if (!node || !widths[member]) return;
      const frame = profile.nodeFrame[node];
      const box = profile.frameBox[frame];
      if (!found.has(box)) found.set(box, new CallNode(this.tree, this, frame));
      const child = found.get(box);
      if (child.signature !== profile.frameSignature[frame]) child.signature = 0;
      child.add(member);
    };
    for (const member of this.members.splice(0)) {
      if (isInverted) {
        addToChild(cursors[member], member);
        cursors[member] = profile.calls.parentOf(cursors[member]);
      } else {
        for (const child of profile.calls.childrenOf(member)) addToChild(child, child);
      }
    }
    const children = [...found.values()].sort((a, b) => b.width - a.width);
    let start = this.start;
    for (const child of children) {
      child.start = start;
      start += child.width;
    }
    return children;
  }

  get lineage() {
    const nodes = [];
    for (let node = this; node; node = node.parent) nodes.push(node);
    return nodes.reverse();
  }

  /** The boxes on the way down to it, by which it is found again in another tree. */
  get path() {
    return this.lineage.slice(1).map(({ box }) => box);
  }

  /** The node at the end of a path from this one, or the deepest that exists on it. */
  nearest(path) {
    let node = this;
    for (const box of path) {
      const child = node.children.find((each) => each.box === box);
      if (!child) break;
      node = child;
    }
    return node;
  }
}

/** The path to the widest call whose frame passes the test, or null if there is none. */
export function pathTo(profile, amounts, isInverted, test) {
  const { calls, nodeFrame, frameBox } = profile;
  const [own, innermost] = [profile.byNode(amounts), profile.innermost(test)];
  const widths = isInverted ? own : calls.subtreeSums(own);
  // In the inverted graph, a function's own time is in the first row.
  const isCall = (node) => innermost[node] === node;
  const hasCall = (node) => isInverted && innermost[node];
  for (const counts of [isCall, hasCall]) {
    let widest = 0;
    for (let node = 1; node < widths.length; node++) {
      if (counts(node) && widths[node] > (widest && widths[widest])) widest = node;
    }
    if (!widest) continue;
    const [path, end] = [[], isInverted ? calls.parentOf(innermost[widest]) : 0];
    for (let at = widest; at !== end; at = calls.parentOf(at)) path.push(frameBox[nodeFrame[at]]);
    return isInverted ? path : path.reverse();
  }
  return null;
}

export function callTree(profile, measure, isInverted) {
  const old = profile.oldSeconds ?? [];
  // In a comparison a stack is as wide as its longer side, so that what has gone still shows.
  const longer = measure.amounts.map((amount, stack) => Math.max(amount, old[stack] ?? 0));
  const [amounts, olds, widths] = [measure.amounts, old, longer].map((byStack) =>
    isInverted ? profile.byNode(byStack) : profile.calls.subtreeSums(profile.byNode(byStack)),
  );
  // For each leaf, the next node on its way up to the root.
  const cursors = Uint32Array.from(widths.keys());
  const tree = { profile, measure, isInverted, amounts, olds, widths, cursors };
  const root = new CallNode(tree, null, -1);
  for (const member of isInverted ? cursors : [0]) root.add(member);
  return root;
}

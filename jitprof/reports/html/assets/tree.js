// The flame graph's tree of functions, from the roots down or from the leaves up. A node finds its
// children only when they are asked for, since most of a large tree is too narrow to draw.

export class CallNode {
  #children = null;

  /** `members` are the profile's nodes that it merges or, if inverted, the leaves under them. */
  constructor(tree, parent, index, isInlined) {
    Object.assign(this, { tree, parent, index, isInlined, depth: parent ? parent.depth + 1 : 0 });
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
      const index = profile.frameFunction[frame];
      if (!found.has(index))
        found.set(index, new CallNode(this.tree, this, index, profile.frameInlined[frame]));
      found.get(index).add(member);
    };
    for (const member of this.members.splice(0)) {
      if (isInverted) {
        addToChild(cursors[member], member);
        cursors[member] = profile.parentOf(cursors[member]);
      } else {
        for (const child of profile.childrenOf(member)) addToChild(child, child);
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

  /** The node with the path that `other` has in its tree, or the deepest that exists of it. */
  counterpart(other) {
    let node = this;
    for (const { index } of other.lineage.slice(1)) {
      const child = node.children.find((each) => each.index === index);
      if (!child) break;
      node = child;
    }
    return node;
  }
}

export function callTree(profile, isInverted) {
  const { measure } = profile;
  const old = profile.oldSeconds ?? [];
  // In a comparison a stack is as wide as its longer side, so that what has gone still shows.
  const longer = measure.amounts.map((amount, stack) => Math.max(amount, old[stack] ?? 0));
  const [amounts, olds, widths] = [measure.amounts, old, longer].map((byStack) =>
    isInverted ? profile.byNode(byStack) : profile.subtreeSums(profile.byNode(byStack)),
  );
  // For each leaf, the next node on its way up to the root.
  const cursors = Uint32Array.from(widths.keys());
  const tree = { profile, measure, isInverted, amounts, olds, widths, cursors };
  const root = new CallNode(tree, null, -1, false);
  for (const member of isInverted ? cursors : [0]) root.add(member);
  return root;
}

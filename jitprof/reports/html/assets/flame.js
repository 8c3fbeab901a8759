// The flame graph. Its canvas covers only the visible rows, however deep the stacks are.

import { byId, colourOf, freshContext, paint, percent, signed } from "./dom.js";
import { callTree } from "./tree.js";

const ROW = 20;
const NARROWEST_BOX = 0.75;
const NARROWEST_LABEL = 24;
const HINT =
  "Click a frame for its source; double-click to zoom. Arrow keys and Enter do the same.";

export class FlameGraph {
  #canvas = byId("flame");
  #scroller = byId("scroller");
  #rows = [];
  #isFound = null;

  constructor(profile, onChoose) {
    Object.assign(this, { profile, onChoose, chosen: null });
    const canvas = this.#canvas;
    canvas.onmousemove = (event) => this.#describe(this.#nodeAt(event) ?? this.chosen);
    canvas.onmouseleave = () => this.#describe(this.chosen);
    canvas.onclick = (event) => this.#choose(this.#nodeAt(event));
    canvas.ondblclick = (event) => this.#zoomTo(this.#nodeAt(event));
    canvas.onkeydown = (event) => this.#press(event);
    this.#scroller.onscroll = () => this.draw();
    byId("unzoom").onclick = () => this.#zoomTo(this.root);
    byId("inverted").onchange = () => this.update();
    new ResizeObserver(() => requestAnimationFrame(() => this.#layOut())).observe(this.#scroller);
  }

  /** Applies the profile's current filter and measure. */
  update() {
    const root = callTree(this.profile, byId("inverted").checked);
    const before = this.root?.tree;
    const isSameWay =
      before?.isInverted === root.tree.isInverted &&
      before.measure.isTime === root.tree.measure.isTime;
    this.zoomed = isSameWay ? root.counterpart(this.zoomed) : root;
    this.chosen = isSameWay && this.chosen ? root.counterpart(this.chosen) : null;
    this.root = root;
    this.#describe(this.chosen);
    this.#layOut();
  }

  highlight(isFound) {
    this.#isFound = isFound;
    this.draw();
  }

  #layOut() {
    if (!this.root) return;
    const scale = this.#scroller.clientWidth / (this.zoomed.width || 1);
    this.#rows = this.zoomed.lineage.map((node) => [node]);
    for (;;) {
      const children = this.#rows.at(-1).flatMap((node) => node.children);
      const wide = children.filter((node) => node.width * scale >= NARROWEST_BOX);
      if (!wide.length) break;
      this.#rows.push(wide);
    }
    // It never shrinks, or a zoom would move the rest of the page from under the pointer.
    const depth = byId("depth");
    depth.style.height = `${Math.max(depth.offsetHeight, this.#rows.length * ROW)}px`;
    byId("unzoom").disabled = this.zoomed === this.root;
    this.draw();
  }

  #extentOf(node) {
    const width = this.#scroller.clientWidth;
    if (node.depth <= this.zoomed.depth) return [0, width];
    const scale = width / this.zoomed.width;
    return [(node.start - this.zoomed.start) * scale, node.width * scale];
  }

  draw() {
    const { scrollTop, clientHeight } = this.#scroller;
    Object.assign(this.#canvas.style, { top: `${scrollTop}px`, height: `${clientHeight}px` });
    const context = freshContext(this.#canvas);
    context.font = `12px ${getComputedStyle(document.body).fontFamily}`;
    context.textBaseline = "middle";
    const known = new Map();
    const colour = (name) => known.get(name) ?? known.set(name, paint(name)).get(name);
    const [first, end] = [Math.floor(scrollTop / ROW), Math.ceil((scrollTop + clientHeight) / ROW)];
    for (const node of this.#rows.slice(first, end).flat()) {
      this.#drawBox(context, node, node.depth * ROW - scrollTop, colour);
    }
  }

  #drawBox(context, node, top, colour) {
    const [left, width] = this.#extentOf(node);
    const inner = width > 3 ? width - 1 : width;
    const isDim = this.#isFound ? !this.#isFound[node.index] : node.depth < this.zoomed.depth;
    context.globalAlpha = isDim ? 0.35 : 1;
    context.fillStyle = colour(this.#colourOf(node));
    context.fillRect(left, top, inner, ROW - 1);
    context.globalAlpha = isDim ? 0.65 : 1;
    context.fillStyle = context.strokeStyle = colour("var(--text)");
    if (node === this.chosen) {
      context.lineWidth = 2;
      context.strokeRect(left + 1, top + 1, Math.max(inner - 2, 1), ROW - 3);
    }
    if (width >= NARROWEST_LABEL) {
      context.fillText(fitted(context, this.#nameOf(node), width - 9), left + 5, top + ROW / 2);
    }
  }

  #colourOf(node) {
    if (!this.profile.isComparison)
      return colourOf(this.profile.functions[node.index]?.kind ?? "idle");
    const change = (node.amount - node.oldSeconds) / Math.max(node.amount, node.oldSeconds, 1e-9);
    const strength = Math.min(100, 10 * Math.round(20 * Math.abs(change)));
    return `color-mix(in srgb, ${colourOf(change > 0 ? "slower" : "faster")} ${strength}%, var(--idle))`;
  }

  #nameOf(node) {
    return this.profile.functions[node.index]?.name ?? "all";
  }

  #describe(node) {
    const { write, total, none } = this.root.tree.measure;
    if (!node || !this.root.width) {
      byId("status").textContent = this.root.width ? HINT : none;
      return;
    }
    const { kind, place } = this.profile.functions[node.index] ?? {};
    const amount = this.profile.isComparison
      ? `${write(node.oldSeconds)} → ${write(node.amount)} (${signed(node.amount - node.oldSeconds)})`
      : `${write(node.amount)} (${percent(node.amount, total)})`;
    const parts = [this.#nameOf(node), amount, node.isInlined ? `${kind}, inlined` : kind, place];
    byId("status").textContent = parts.filter(Boolean).join(" · ");
  }

  #nodeAt({ offsetX, offsetY }) {
    return this.#rows[Math.floor((offsetY + this.#scroller.scrollTop) / ROW)]?.find((node) => {
      const [left, width] = this.#extentOf(node);
      return offsetX >= left && offsetX < left + width;
    });
  }

  #choose(node) {
    if (!node) return;
    this.chosen = node;
    const scroller = this.#scroller;
    const lowest = (node.depth + 1) * ROW - scroller.clientHeight;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, lowest), node.depth * ROW);
    this.#describe(node);
    this.draw();
    if (node.parent) this.onChoose(node.index);
  }

  #zoomTo(node) {
    if (!node) return;
    this.zoomed = node;
    this.#layOut();
  }

  #press(event) {
    const node = this.chosen ?? this.zoomed;
    const row = this.#rows[node.depth] ?? [];
    const action = {
      ArrowUp: () => this.#choose(node.parent),
      ArrowDown: () =>
        this.#choose(this.#rows[node.depth + 1]?.find((each) => each.parent === node)),
      ArrowLeft: () => this.#choose(row[row.indexOf(node) - 1]),
      ArrowRight: () => this.#choose(row[row.indexOf(node) + 1]),
      Enter: () => this.#zoomTo(node),
      Escape: () => this.#zoomTo(this.root),
    }[event.key];
    if (action) event.preventDefault();
    action?.();
  }
}

function fitted(context, label, room) {
  const width = context.measureText(label).width;
  if (width <= room) return label;
  let length = Math.floor((label.length * room) / width);
  while (length > 0 && context.measureText(`${label.slice(0, length)}…`).width > room) length--;
  return `${label.slice(0, length)}…`;
}

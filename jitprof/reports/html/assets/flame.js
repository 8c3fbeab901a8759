// The flame graph. Its canvas covers only the visible rows, however deep the stacks are.

import { byId, colourOf, freshContext, largest, make, paint, percent, signed } from "./dom.js";
import { callTree, pathTo } from "./tree.js";

const ROW = 20;
const NARROWEST_BOX = 0.75;
const NARROWEST_LABEL = 24;
const HINT = "Click a frame for its source, and double-click to zoom.";

export class FlameGraph {
  #canvas = byId("flame");
  #scroller = byId("scroller");
  #rows = [];
  #views = new Map();
  /** Where the reader last went. A selection that hides that place does not make it forgotten. */
  #view = null;

  constructor(selection, onChoose) {
    Object.assign(this, { selection, profile: selection.profile, onChoose });
    const canvas = this.#canvas;
    canvas.onmousemove = (event) => this.#describe(this.#nodeAt(event) ?? this.chosen);
    canvas.onmouseleave = () => this.#describe(this.chosen);
    canvas.onclick = (event) => this.#choose(this.#nodeAt(event));
    canvas.ondblclick = (event) => this.#zoomTo(this.#nodeAt(event));
    canvas.onkeydown = (event) => this.#press(event);
    this.#scroller.onscroll = () => this.draw();
    byId("unzoom").onclick = () => {
      this.#zoomTo(this.root);
      canvas.focus({ preventScroll: true }); // the button is now disabled
    };
    byId("inverted").onchange = () => this.update();
    // The panel keeps this height, so that nothing moves from under the pointer.
    const depths = new Uint32Array(this.profile.nodeBack.length);
    for (let at = 1; at < depths.length; at++)
      depths[at] = depths[this.profile.calls.parentOf(at)] + 1;
    this.#scroller.style.setProperty("--all-rows", `${(largest(depths) + 1) * ROW}px`);
    new ResizeObserver(() => requestAnimationFrame(() => this.#layOut())).observe(this.#scroller);
  }

  /** Applies the selection. */
  update() {
    const { measure } = this.selection;
    const isInverted = byId("inverted").checked;
    const [key, before] = [`${measure.name} ${isInverted}`, this.#view];
    if (before) before.top = this.#scroller.scrollTop;
    if (!this.#views.has(key)) this.#views.set(key, { zoomed: [], chosen: null, top: 0 });
    this.#view = this.#views.get(key);
    this.root = callTree(this.profile, measure, isInverted);
    this.zoomed = this.root.nearest(this.#view.zoomed);
    this.chosen = this.#view.chosen && this.root.nearest(this.#view.chosen);
    this.#describe(this.chosen);
    this.#layOut();
    this.#scroller.scrollTop = this.#view.top;
    this.draw();
  }

  /** Whether nothing was chosen or zoomed to under this measure, this way up. */
  get isUntouched() {
    return !this.#view.chosen && !this.#view.zoomed.length;
  }

  /** Chooses the widest call of a function, or of one signature of it, and brings it into sight. */
  goTo(index, signature = 0) {
    const { frameFunction, frameSignature } = this.profile;
    const test = (frame) =>
      frameFunction[frame] === index && (!signature || frameSignature[frame] === signature);
    const { amounts } = this.selection.measure;
    const isInverted = this.root.tree.isInverted;
    const path = [amounts, this.profile.oldSeconds ?? []]
      .map((each) => pathTo(this.profile, each, isInverted, test))
      .find(Boolean);
    if (!path) return;
    const node = this.root.nearest(path);
    const pixels = (whole) => (node.width / whole.width) * this.#scroller.clientWidth;
    const showsIt = (whole) => pixels(whole) >= 2 * NARROWEST_LABEL;
    const { lineage } = node;
    const isInside = lineage.includes(this.zoomed) || this.zoomed.lineage.includes(node);
    if (!isInside || !showsIt(this.zoomed)) this.#zoomTo(lineage.find(showsIt) ?? node);
    this.#mark(node, 2);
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
    byId("depth").style.height = `${this.#rows.length * ROW}px`;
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
    this.#canvas.style.height = `${clientHeight}px`;
    this.#canvas.style.marginBottom = `${-clientHeight}px`;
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
    const { isFound } = this.selection;
    const isDim = isFound ? !isFound[node.index] : node.depth < this.zoomed.depth;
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
    return this.profile.boxes[node.box]?.name ?? "all";
  }

  #describe(node) {
    const { write, total, none } = this.root.tree.measure;
    if (!node || !this.root.width) {
      byId("status").replaceChildren(make("span", {}, this.root.width ? HINT : none));
      return;
    }
    const { kind, place } = this.profile.functions[node.index] ?? {};
    const amount = this.profile.isComparison
      ? `${write(node.oldSeconds)} → ${write(node.amount)} (${signed(node.amount - node.oldSeconds)})`
      : `${write(node.amount)} (${percent(node.amount, total)})`;
    const details = [node.isInlined ? `${kind}, inlined` : kind, place].filter(Boolean);
    byId("status").replaceChildren(
      make("span", { className: "name" }, this.#nameOf(node)),
      make("b", {}, ` · ${amount}`),
      make("span", {}, details.map((each) => ` · ${each}`).join("")),
    );
  }

  #nodeAt({ offsetX, offsetY }) {
    return this.#rows[Math.floor((offsetY + this.#scroller.scrollTop) / ROW)]?.find((node) => {
      const [left, width] = this.#extentOf(node);
      return offsetX >= left && offsetX < left + width;
    });
  }

  #choose(node) {
    if (!node) return;
    this.#mark(node, 0);
    if (node.parent) this.onChoose({ index: node.index, signature: node.signature });
  }

  /** Scrolls as little as shows the node, and that many rows below it. */
  #mark(node, rowsBelow) {
    this.chosen = node;
    this.#view.chosen = node.path;
    const scroller = this.#scroller;
    const lowest = (node.depth + 1 + rowsBelow) * ROW - scroller.clientHeight;
    scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, lowest), node.depth * ROW);
    this.#describe(node);
    this.draw();
  }

  #zoomTo(node) {
    if (!node) return;
    this.zoomed = node;
    this.#view.zoomed = node.path;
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

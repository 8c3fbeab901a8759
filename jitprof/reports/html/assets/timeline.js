// What each thread did over time, and the controls that filter the rest of the page.

import { byId, colourOf, freshContext, make, paint, percent, withSwatch } from "./dom.js";
import { SizeTrack } from "./sizes.js";

const AXIS_LABELS = 9;

export class Timeline {
  constructor(profile, onChange) {
    Object.assign(this, { profile, onChange, lanes: profile.lanes() });
    this.filter = { first: 0, end: profile.binCount, threads: new Set(), states: new Set() };
    this.binSeconds = profile.duration / profile.binCount;
    this.digits = Math.min(6, Math.max(0, 1 - Math.floor(Math.log10(this.binSeconds || 1))));
    this.canvases = profile.threads.map((thread, index) => this.#addLane(thread, index));
    this.tracks = profile.sizes.map((sizes) => new SizeTrack(sizes, profile));
    for (const { canvas } of this.tracks) canvas.onpointerdown = (at) => this.#drag(canvas, at);
    this.stateButtons = profile.states.map((state, index) => this.#addState(state, index));
    this.#addAxis();
    byId("range").onchange = () => this.#readRange();
    byId("range").onsubmit = (event) => event.preventDefault();
    byId("whole").onclick = () => this.#setRange(0, profile.binCount);
    new ResizeObserver(() => this.draw()).observe(byId("time"));
  }

  #addLane({ name, count }, index) {
    const box = make("input", { type: "checkbox", checked: true });
    box.onchange = () => this.#toggle(this.filter.threads, index);
    const canvas = make("canvas", { title: "Drag to select a time range" });
    canvas.onpointerdown = (event) => this.#drag(canvas, event);
    const label = make("label", { title: name }, box, make("span", {}, name));
    byId("lanes").append(make("div", { className: "lane" }, label, canvas));
    return { canvas, count };
  }

  #addState(state, index) {
    const button = withSwatch(make("button", { type: "button", title: "Show or hide" }), state);
    button.onclick = () => this.#toggle(this.filter.states, index);
    return byId("states").appendChild(button);
  }

  #addAxis() {
    for (let step = 0; step < AXIS_LABELS && this.profile.binCount; step++) {
      const seconds = this.profile.start + (this.profile.duration * step) / (AXIS_LABELS - 1);
      byId("axis").append(
        make("span", {}, `${Number(seconds.toFixed(Math.max(0, this.digits - 2)))} s`),
      );
    }
    byId("range").hidden = !this.profile.binCount;
  }

  #toggle(hidden, index) {
    if (!hidden.delete(index)) hidden.add(index);
    this.onChange(this.filter);
  }

  #drag(canvas, start) {
    const { binCount } = this.profile;
    const binAt = ({ offsetX }) => Math.round((offsetX / canvas.clientWidth) * binCount);
    const range = (event) => [binAt(start), binAt(event)].sort((a, b) => a - b);
    canvas.setPointerCapture(start.pointerId);
    canvas.onpointermove = (event) => this.draw(...range(event));
    canvas.onpointerup = (event) => {
      canvas.onpointermove = canvas.onpointerup = null;
      const isClick = Math.abs(event.offsetX - start.offsetX) < 3;
      this.#setRange(...(isClick ? [0, binCount] : range(event)));
    };
  }

  #readRange() {
    const binOf = (id, otherwise) =>
      Math.round((byId(id).valueAsNumber - this.profile.start) / this.binSeconds) || otherwise;
    this.#setRange(binOf("from", 0), binOf("to", this.profile.binCount));
  }

  #setRange(first, end) {
    const { binCount } = this.profile;
    this.filter.first = Math.min(Math.max(first, 0), binCount - 1);
    this.filter.end = Math.min(Math.max(end, this.filter.first + 1), binCount);
    this.onChange(this.filter);
  }

  /** The selected range, in seconds. */
  get range() {
    return [this.filter.first, this.filter.end].map(
      (bin) => this.profile.start + bin * this.binSeconds,
    );
  }

  get isWhole() {
    return this.filter.first === 0 && this.filter.end === this.profile.binCount;
  }

  update() {
    const { states, stateSeconds } = this.profile;
    const whole = stateSeconds.reduce((sum, seconds) => sum + seconds, 0);
    this.stateButtons.forEach((button, index) => {
      button.textContent = `${states[index]} ${percent(stateSeconds[index], whole)}`;
      button.ariaPressed = !this.filter.states.has(index);
    });
    [byId("from").value, byId("to").value] = this.range.map((seconds) =>
      seconds.toFixed(this.digits),
    );
    byId("whole").disabled = this.isWhole;
    this.draw();
  }

  /** A full lane is a thread that ran, or in wall mode lived, throughout. */
  draw(first = this.filter.first, end = this.filter.end) {
    const { binCount, states } = this.profile;
    const colours = states.map((state) => paint(colourOf(state)));
    const [shade, edge] = [paint("var(--panel)"), paint("var(--accent)")];
    const markRange = (context) => {
      if (first <= 0 && end >= binCount) return;
      const { clientWidth: width, clientHeight: height } = context.canvas;
      const [left, right] = [first, end].map((bin) => Math.round((bin * width) / binCount));
      Object.assign(context, { globalAlpha: 0.75, fillStyle: shade });
      context.fillRect(0, 0, left, height);
      context.fillRect(right, 0, width, height);
      Object.assign(context, { globalAlpha: 1, fillStyle: edge });
      for (const x of [left, right]) context.fillRect(x - 1, 0, 2, height);
    };
    for (const track of this.tracks) markRange(track.draw());
    this.canvases.forEach(({ canvas, count }, lane) => {
      const context = freshContext(canvas);
      const { clientWidth: width, clientHeight: height } = canvas;
      const edgeOf = (bin) => Math.round((bin * width) / binCount);
      context.globalAlpha = this.filter.threads.has(lane) ? 0.25 : 1;
      for (let bin = 0; bin < binCount; bin++) {
        const times = this.lanes[lane].subarray(bin * states.length, (bin + 1) * states.length);
        const full = Math.max(
          this.binSeconds * count,
          times.reduce((sum, time) => sum + time, 0),
        );
        let top = height;
        times.forEach((time, state) => {
          if (!time) return;
          const tall = (height * time) / full;
          top -= tall;
          context.fillStyle = colours[state];
          context.fillRect(edgeOf(bin), top, Math.max(1, edgeOf(bin + 1) - edgeOf(bin)), tall);
        });
      }
      markRange(context);
    });
  }
}

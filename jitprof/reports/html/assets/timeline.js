// What each thread did over time, and the controls that filter the rest of the page.

import { byId, colourOf, freshContext, make, paint, percent, sum, withSwatch } from "./dom.js";
import { SizeTrack } from "./sizes.js";

const LEAST_PIXELS_A_LABEL = 64;

export class Timeline {
  constructor(selection) {
    const { profile } = selection;
    Object.assign(this, { selection, profile, everything: this.#sumLanes(profile, () => true) });
    this.canvases = profile.threads.map((thread, index) => this.#addLane(thread, index));
    this.tracks = profile.sizes.map((sizes) => new SizeTrack(sizes, profile));
    for (const { canvas } of this.tracks) canvas.onpointerdown = (at) => this.#drag(canvas, at);
    this.#addSwitches("states", profile.states);
    profile.states.forEach((state, at) => {
      withSwatch(byId("states").children[at], state);
    });
    this.#addSwitches("processes", profile.processes);
    byId("processes").hidden = profile.processes.length < 2;
    for (const id of ["range", "axis"]) byId(id).hidden = !profile.binCount;
    for (const canvas of this.canvases) canvas.hidden = !profile.binCount;
    byId("lanes").hidden = !profile.binCount && profile.threads.length < 2;
    byId("range").onchange = () => this.#readRange();
    byId("range").onsubmit = (event) => event.preventDefault();
    byId("whole").onclick = () => {
      this.#setRange(0, profile.binCount);
      byId("to").focus(); // the button is now disabled
    };
    new ResizeObserver(() => requestAnimationFrame(() => this.draw())).observe(byId("time"));
  }

  /** For each lane, the seconds of state `s` in bin `b` at `b * states.length + s`. */
  #sumLanes(profile, countsStack) {
    const { binCount, binStart, cellSpot, cellTime, states } = profile;
    const lanes = profile.threads.map(() => new Float32Array(binCount * states.length));
    for (let bin = 0; bin < binCount; bin++) {
      for (let at = binStart[bin]; at < binStart[bin + 1]; at++) {
        const stack = profile.spotStack[cellSpot[at]];
        if (!countsStack(stack)) continue;
        const place = bin * states.length + profile.stackState[stack];
        lanes[profile.stackThread[stack]][place] += cellTime[at] / 1e6;
      }
    }
    return lanes;
  }

  #addLane({ name }, index) {
    const box = make("input", { type: "checkbox", checked: true });
    box.onchange = () => this.selection.toggle("threads", index);
    const canvas = make("canvas", { title: "Drag to select a time range" });
    canvas.onpointerdown = (event) => this.#drag(canvas, event);
    const label = make("label", { title: name }, box, make("span", {}, name));
    byId("lanes").append(make("div", { className: "lane" }, label, canvas));
    return canvas;
  }

  #addSwitches(kind, choices) {
    const buttons = choices.map((_, index) => {
      const onclick = () => this.selection.toggle(kind, index);
      return make("button", { type: "button", title: "Show or hide", onclick });
    });
    byId(kind).append(...buttons);
  }

  #drag(canvas, start) {
    const { binCount } = this.profile;
    const { left, width } = canvas.getBoundingClientRect();
    const binAt = ({ clientX }) => Math.round(((clientX - left) / width) * binCount);
    const range = (event) => [binAt(start), binAt(event)].sort((a, b) => a - b);
    canvas.setPointerCapture(start.pointerId);
    canvas.onpointermove = (event) => this.draw(...range(event));
    canvas.onpointerup = (event) => {
      canvas.onpointermove = canvas.onpointerup = null;
      const isClick = Math.abs(event.clientX - start.clientX) < 3;
      this.#setRange(...(isClick ? [0, binCount] : range(event)));
    };
  }

  #readRange() {
    const { start, binSeconds, binCount } = this.profile;
    const binOf = (id, otherwise) => {
      const seconds = byId(id).valueAsNumber;
      return Number.isNaN(seconds) ? otherwise : Math.round((seconds - start) / binSeconds);
    };
    this.#setRange(binOf("from", 0), binOf("to", binCount));
  }

  #setRange(wantedFirst, wantedEnd) {
    const { binCount } = this.profile;
    const first = Math.min(Math.max(wantedFirst, 0), binCount - 1);
    this.selection.change({ first, end: Math.min(Math.max(wantedEnd, first + 1), binCount) });
  }

  update() {
    const { selection, profile } = this;
    this.#updateSwitches("states", profile.states, profile.stackState);
    const names = profile.processes.map(({ name }) => name);
    this.#updateSwitches("processes", names, profile.stackProcess);
    profile.threads.forEach((thread, lane) => {
      const isHidden = thread.processes.every((each) => selection.hidden.processes.has(each));
      this.canvases[lane].parentElement.hidden = isHidden;
    });
    for (const track of this.tracks) {
      track.element.hidden = selection.hidden.processes.has(track.process);
    }
    [byId("from").value, byId("to").value] = selection.range;
    byId("whole").disabled = selection.isWholeRun;
    this.counted = this.#sumLanes(profile, (stack) => selection.marks(stack));
    this.draw();
  }

  #updateSwitches(kind, names, choiceOfStack) {
    const { measure, hidden } = this.selection;
    const amounts = new Float64Array(names.length);
    // Allocations have a process, but no state.
    const hasShares = measure.isTime || kind === "processes";
    measure.amounts.forEach((amount, stack) => {
      amounts[choiceOfStack[stack]] += hasShares ? amount : 0;
    });
    [...byId(kind).children].forEach((button, at) => {
      const share = amounts[at] ? ` ${percent(amounts[at], measure.total)}` : "";
      button.replaceChildren(names[at], make("b", {}, share));
      button.ariaPressed = !hidden[kind].has(at);
    });
  }

  /** A full lane is a thread that ran, or in wall mode lived, throughout. */
  draw(first = this.selection.first, end = this.selection.end) {
    if (!this.counted) return;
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
    this.canvases.forEach((canvas, lane) => {
      const context = freshContext(canvas);
      this.#drawLane(context, lane, colours);
      markRange(context);
    });
    this.#drawAxis();
  }

  /** The time that the rest of the page counts is solid, and all other time is faint above it. */
  #drawLane(context, lane, colours) {
    const { binCount, binSeconds, threads } = this.profile;
    const { clientWidth: width, clientHeight: height } = context.canvas;
    const stateCount = colours.length;
    const columns = Math.min(binCount, width);
    const [solid, all] = [this.counted, this.everything].map((lanes) => {
      const sums = new Float64Array(columns * stateCount);
      lanes[lane].forEach((time, at) => {
        const column = Math.floor((Math.floor(at / stateCount) * columns) / binCount);
        sums[column * stateCount + (at % stateCount)] += time;
      });
      return sums;
    });
    const edgeOf = (column) => Math.round((column * width) / columns);
    const firstBinOf = (column) => Math.ceil((column * binCount) / columns);
    for (let column = 0; column < columns; column++) {
      const of = (sums) => sums.subarray(column * stateCount, (column + 1) * stateCount);
      const seconds = (firstBinOf(column + 1) - firstBinOf(column)) * binSeconds;
      const full = Math.max(seconds * threads[lane].count, sum(of(all)));
      const faint = of(all).map((time, state) => time - of(solid)[state]);
      let top = height;
      [of(solid), faint].forEach((times, isFaint) => {
        context.globalAlpha = isFaint ? 0.3 : 1;
        times.forEach((time, state) => {
          if (time <= 0) return;
          const tall = (height * time) / full;
          top -= tall;
          context.fillStyle = colours[state];
          context.fillRect(edgeOf(column), top, edgeOf(column + 1) - edgeOf(column), tall);
        });
      });
    }
  }

  /** Round times, and as many of them as fit. */
  #drawAxis() {
    const { start, duration } = this.profile;
    const width = byId("axis").clientWidth;
    if (!width || !duration) return;
    const least = (duration * LEAST_PIXELS_A_LABEL) / width;
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((digit) => digit * power >= least);
    const labels = [];
    for (let at = Math.ceil(start / step); at * step <= start + duration; at++) {
      const label = make("span", {}, `${Number((at * step).toFixed(9))} s`);
      const left = ((at * step - start) / duration) * width;
      label.style.left = `${left}px`;
      if (left + 0.75 * LEAST_PIXELS_A_LABEL <= width) labels.push(label);
    }
    byId("axis").replaceChildren(...labels);
  }
}

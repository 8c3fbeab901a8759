// One process's resident and tracked size over time, as a lane of the timeline.

import { byId, colourOf, freshContext, make, paint, sizeText, withSwatch } from "./dom.js";

const MARK = 3;

export class SizeTrack {
  #cursor = make("i", { hidden: true });
  #readout = make("output", { ariaLive: "off" });
  #at = null;

  /** `sizes` has a `name`, the `times` of its readings and its `series`: sizes and their peak. */
  constructor(sizes, { start, duration }) {
    Object.assign(this, sizes, { start, duration });
    const canvas = make("canvas", { tabIndex: 0, role: "slider", ariaValueMin: 0 });
    canvas.ariaValueMax = this.times.length - 1;
    canvas.ariaLabel = `Memory of ${this.name}. Arrow keys move, Enter goes to the peak.`;
    canvas.onmousemove = ({ offsetX }) =>
      this.#read(this.#nearest(start + (duration * offsetX) / canvas.clientWidth));
    canvas.onmouseleave = canvas.onblur = () => this.#read(null);
    canvas.onkeydown = (event) => this.#press(event);
    this.canvas = canvas;
    const name = make("span", { title: this.name }, this.name);
    const plot = make("div", { className: "plot" }, canvas, this.#cursor);
    this.element = make("div", { className: "lane" }, name, this.#readout, plot);
    byId("sizes").append(this.element);
    this.#read(null);
  }

  #shareOf(seconds) {
    return (seconds - this.start) / this.duration;
  }

  #nearest(seconds) {
    const distances = this.times.map((time) => Math.abs(time - seconds));
    return distances.indexOf(Math.min(...distances));
  }

  /** Shows one reading or, given null, the peaks. */
  #read(at) {
    this.#at = at;
    const when = (seconds) => `${seconds.toFixed(2)} s`;
    const size = (bytes) => (bytes === null ? "unknown" : sizeText(bytes));
    const parts = this.series.map(({ name, bytes, peak }) => {
      const words =
        at === null ? `peak ${sizeText(peak.bytes)} at ${when(peak.seconds)}` : size(bytes[at]);
      return withSwatch(make("span", {}, `${name} ${words}`), name);
    });
    this.#cursor.hidden = at === null;
    if (at !== null) {
      parts.push(make("span", {}, `at ${when(this.times[at])}`));
      this.#cursor.style.left = `calc(${this.#shareOf(this.times[at])} * (100% - 1px))`;
    }
    this.#readout.replaceChildren(...parts);
    this.canvas.ariaValueNow = at ?? 0;
    this.canvas.ariaValueText = parts.map((part) => part.textContent).join(", ");
  }

  #press(event) {
    const last = this.times.length - 1;
    const peak = this.#nearest(this.series.at(-1).peak.seconds);
    const [at, page] = [this.#at ?? peak, Math.ceil(last / 10)];
    const target = {
      ArrowLeft: at - 1,
      ArrowRight: at + 1,
      PageDown: at - page,
      PageUp: at + page,
      Home: 0,
      End: last,
      Enter: peak,
    }[event.key];
    if (event.key === "Escape") this.#read(null);
    if (target === undefined) return;
    event.preventDefault();
    this.#read(Math.min(Math.max(target, 0), last));
  }

  /** Resident size is an area and tracked size a line, on one scale. Gives the context. */
  draw() {
    const context = freshContext(this.canvas);
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const most = Math.max(1, ...this.series.flatMap(({ bytes, peak }) => [...bytes, peak.bytes]));
    const point = (seconds, bytes) => [
      this.#shareOf(seconds) * width,
      height - 1 - ((height - MARK - 2) * bytes) / most,
    ];
    const colours = this.series.map(({ name }) => paint(colourOf(name)));
    context.lineWidth = 1.5;
    context.lineJoin = "round";
    this.series.forEach(({ name, bytes }, index) => {
      context.fillStyle = context.strokeStyle = colours[index];
      context.beginPath();
      for (const [at, time] of this.times.entries()) context.lineTo(...point(time, bytes[at]));
      context.stroke();
      if (name !== "resident") return;
      for (const at of [-1, 0]) context.lineTo(this.#shareOf(this.times.at(at)) * width, height);
      context.fill();
    });
    Object.assign(context, { lineWidth: 1, strokeStyle: paint("var(--text)") });
    this.series.forEach(({ peak }, index) => {
      const [x, y] = point(peak.seconds, peak.bytes);
      context.fillStyle = colours[index];
      context.beginPath();
      context.arc(Math.min(Math.max(x, MARK), width - MARK), y, MARK, 0, 2 * Math.PI);
      context.fill();
      context.stroke();
    });
    return context;
  }
}

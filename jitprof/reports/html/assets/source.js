// One function's source with each line's share, and its machine code beside it.

import { byId, cell, heatCell, make, scrollToRow, withSwatch } from "./dom.js";

const prose = (words) => make("tr", {}, make("td", { className: "prose", colSpan: 4 }, words));
const heading = (...titles) =>
  make("tr", {}, ...titles.map((title) => make("th", { className: "number" }, title)), make("th"));
const gap = () =>
  make("tr", { className: "remark" }, cell(""), cell(""), cell("number quiet", "…"), cell(""));

export class SourceView {
  constructor(profile) {
    Object.assign(this, { profile, index: null, line: null });
    byId("signature").onchange = () => this.#drawCode(true);
  }

  /** With no `line`, the hottest is chosen. */
  show(index, line = null) {
    Object.assign(this, { index, line });
    const codes = this.profile.codes.filter((code) => code.functions.includes(index));
    const options = codes.map((code) => new Option(code.title, this.profile.codes.indexOf(code)));
    byId("signature").replaceChildren(...options);
    this.update(true);
  }

  update(scrolls = false) {
    if (this.index === null) return;
    // Instructions have time, and no bytes.
    byId("machine").hidden = !byId("signature").length || !this.profile.measure.isTime;
    this.#drawLines(scrolls);
    if (!byId("machine").hidden) this.#drawCode(scrolls);
  }

  #drawLines(scrolls) {
    const { profile, index } = this;
    const { name, kind, place, note, lines, file } = profile.functions[index];
    const title = make("span", {}, name);
    const { isTime, what, amounts, total: whole } = profile.measure;
    const unusual = profile.isComparison ? "the new time" : !isTime && what;
    const facts = [kind, place, unusual && `shares of ${unusual}`];
    byId("source-title").replaceChildren(
      profile.isComparison ? title : withSwatch(title, kind),
      make("span", { className: "quiet" }, facts.filter(Boolean).join(" · ")),
    );
    // Key 0 takes the frames of other functions, and those with no line.
    const keyOfLine = new Map(lines.map((line, row) => [line, row + 1]));
    const keys = profile.frameLine.map((line, frame) =>
      profile.frameFunction[frame] === index ? (keyOfLine.get(line) ?? 0) : 0,
    );
    const { self, total } = profile.sums(keys, lines.length + 1, amounts);
    const hottest = total.subarray(1).reduce((most, amount) => Math.max(most, amount), 0);
    this.line ??= lines[total.indexOf(hottest, 1) - 1];
    const rows = lines.flatMap((line, row) => {
      const shares = [self, total].map((sums) => heatCell(sums[row + 1], whole, hottest));
      const number = make("button", { type: "button", tabIndex: total[row + 1] ? 0 : -1 }, line);
      const text = cell("", profile.files[file]?.[line] ?? "");
      const properties = { className: line === this.line ? "chosen" : "" };
      const element = make("tr", properties, ...shares, cell("number quiet", number), text);
      element.onclick = () => this.#chooseLine(line, element);
      const isAfterGap = !note && row > 0 && line > lines[row - 1] + 1;
      return isAfterGap ? [gap(), element] : [element];
    });
    const head = rows.length ? [heading("self", "total", "line")] : [];
    byId("lines").replaceChildren(...(note ? [prose(note)] : []), ...head, ...rows);
    if (scrolls) scrollToRow(byId("lines").querySelector(".chosen"));
  }

  #chooseLine(line, element) {
    this.line = line;
    byId("lines").querySelector(".chosen")?.classList.remove("chosen");
    element.classList.add("chosen");
    if (!byId("machine").hidden) this.#drawCode(true);
  }

  /** A call has the time of all that it calls, unless that is generated code too. */
  #timesIn(codeIndex, rowCount) {
    const { spots, spotCode, spotRow } = this.profile;
    const times = new Float64Array(rowCount);
    spots.forEach((seconds, spot) => {
      if (spotCode[spot] === codeIndex + 1) times[spotRow[spot]] += seconds;
    });
    return times;
  }

  #drawCode(scrolls) {
    const codeIndex = Number(byId("signature").value);
    const { rows, origins, note } = this.profile.codes[codeIndex];
    const times = this.#timesIn(codeIndex, rows.length);
    const hottest = times.reduce((most, seconds) => Math.max(most, seconds), 0);
    const elements = [...(note ? [prose(note)] : []), heading("share", "offset")];
    let [lastOrigin, target, targetTime] = [null, null, -1];
    rows.forEach(({ offset, text, origin, depth, loop }, row) => {
      const nesting = () => make("span", { className: "nesting" }, "│ ".repeat(depth));
      const remark = (className, words) =>
        make("tr", { className }, cell(""), cell(""), cell("", nesting(), words));
      if (loop) elements.push(remark("remark loop", loop));
      const [index, line, source] = origins[origin] ?? [];
      if (line && (loop || origin !== lastOrigin))
        elements.push(remark("remark", `${line}: ${source}`));
      lastOrigin = origin;
      const isChosen = index === this.index && line === this.line;
      const element = make(
        "tr",
        { className: offset === null ? "remark" : isChosen ? "chosen" : "" },
        heatCell(times[row], this.profile.total, hottest),
        cell("number quiet", offset === null ? "…" : offset.toString(16)),
        cell("", nesting(), text),
      );
      elements.push(element);
      if (isChosen && times[row] > targetTime) [target, targetTime] = [element, times[row]];
    });
    byId("instructions").replaceChildren(...elements);
    if (scrolls) scrollToRow(target);
  }
}

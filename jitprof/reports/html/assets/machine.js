// The machine code of the function that the source panel shows.

import {
  byId,
  cell,
  heatCells,
  largest,
  make,
  percent,
  proseRow,
  scrollToRow,
  titleRow,
} from "./dom.js";

export class MachineView {
  constructor(selection) {
    Object.assign(this, { selection, profile: selection.profile, subject: null });
    this.keyCount =
      largest(this.profile.codes.flatMap((x) => [x.key, x.rows.at(-1)?.key ?? 0])) + 1;
    byId("code").onchange = () => this.#draw(true);
  }

  /** `subject` has a function's `index`, a `signature` or 0, and the `line` to mark. */
  show(subject, measure) {
    const isSame =
      this.subject?.index === subject.index && this.subject.signature === subject.signature;
    Object.assign(this, { subject: { ...subject }, measure });
    this.#sum();
    if (!isSame) {
      const { index, signature } = subject;
      const options = this.profile.codes
        .map((code, at) => ({ ...code, at }))
        .filter((x) => x.functions.includes(index) && (!signature || x.signature === signature))
        .map(({ title, at }) => new Option(title, at));
      byId("code").replaceChildren(...options);
    }
    this.#draw(true);
  }

  update(measure) {
    this.measure = measure;
    this.#sum();
    this.#draw(false);
  }

  #sum() {
    const { parts, partKey, spotPart, spotStack, stackPhase } = this.profile;
    if (!partKey.length) return;
    const running = this.selection.spots.map((time, at) => (stackPhase[spotStack[at]] ? 0 : time));
    this.sums = parts.sums(parts.gathered(running, spotPart), (at) => partKey[at], this.keyCount);
  }

  #draw(scrolls) {
    const { name, total: whole } = this.measure;
    byId("machine").hidden = !byId("code").length || name !== "running";
    if (byId("machine").hidden) return;
    const { key, rows, origins, note } = this.profile.codes[byId("code").value];
    const { self, total } = this.sums;
    byId("code-share").textContent = `${percent(total[key], whole)} total`;
    const hottest = largest(rows.map((row) => (row.kind === "loop" ? 0 : total[row.key])));
    const elements = note ? [proseRow("", note)] : [];
    if (rows.length) elements.push(titleRow("self", "total", "offset", "instruction"));
    let [lastOrigin, target, targetTime] = [null, null, -1];
    for (const { kind, key, text, depth, offset, origin } of rows) {
      const body = (words) =>
        cell("", make("span", { className: "nesting" }, "│ ".repeat(depth)), words);
      const [index, line, source] = origins[origin] ?? [];
      if (line && origin !== lastOrigin) {
        const blanks = [cell(""), cell(""), cell("")];
        elements.push(make("tr", { className: "remark" }, ...blanks, body(`${line}: ${source}`)));
      }
      lastOrigin = origin;
      const isChosen = index === this.subject.index && line === this.subject.line;
      const element = make(
        "tr",
        { className: isChosen ? "chosen" : kind === "instruction" ? "" : `remark ${kind}` },
        ...heatCells(self[key], total[key], whole, kind === "loop" ? Infinity : hottest),
        cell("number quiet", kind === "cold" ? "…" : (offset?.toString(16) ?? "")),
        body(text),
      );
      elements.push(element);
      if (isChosen && total[key] > targetTime) [target, targetTime] = [element, total[key]];
    }
    byId("instructions").replaceChildren(...elements);
    if (scrolls) scrollToRow(target ?? elements[0]);
  }
}

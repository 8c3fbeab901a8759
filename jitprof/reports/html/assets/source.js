// One function's source, with each line's share and each finding beside its line.

import {
  byId,
  cell,
  heatCells,
  largest,
  make,
  moveWithArrows,
  percent,
  proseRow,
  scrollToRow,
  setTabStop,
  titleRow,
  withSwatch,
} from "./dom.js";
import { fixNote } from "./findings.js";
import { MachineView } from "./machine.js";

const MOST_CALLING_LINES = 50;
const UNSAMPLED = { note: "No source: this function has no samples of its own here.", lines: [] };

const gapRow = () =>
  make("tr", { className: "remark" }, cell(""), cell(""), cell("number quiet", "…"), cell(""));

export class SourceView {
  constructor(selection, findings, onChoose) {
    Object.assign(this, { selection, profile: selection.profile, findings, onChoose });
    this.subject = null;
    this.machine = new MachineView(selection);
    byId("signature").onchange = () =>
      this.show({ ...this.subject, signature: Number(byId("signature").value) });
    moveWithArrows(byId("lines"));
  }

  /**
   * `subject` has a function's `index` or else null, with a `name` and a `place`. It may have a
   * `signature`, a `line`, a `finding` and a `fix`. With no line, the hottest is chosen.
   * If it `isCompile`, the code that was compiled is shown, with its shares of the running time.
   */
  show({ index, name, place, signature = 0, line = null, finding, fix, isCompile }) {
    const known = this.profile.signaturesOf[index] ?? new Map();
    // A signature that was compiled but never ran is offered too, with no shares.
    const choices = new Map(signature && known.size ? [[signature, false], ...known] : known);
    const options = [...choices].map(([number, isGuest]) => {
      const types = this.profile.signatures[number];
      return new Option(isGuest ? `inlined in code for ${types}` : types, number);
    });
    const chosen = choices.size > 1 ? signature : 0;
    byId("signature").replaceChildren(new Option("All signatures", 0), ...options);
    Object.assign(byId("signature"), { value: chosen, hidden: choices.size < 2 });
    this.subject = { index, name, place, signature: chosen, line, finding, fix, isCompile };
    this.#draw();
    this.machine.show(this.subject, this.#measure);
    const row = byId("lines").querySelector(".chosen");
    const next = row?.nextElementSibling;
    if (row && !fix) scrollToRow(row, next?.matches(".noted") ? next : row);
    else byId("lines").closest(".scroll").scrollTop = 0;
  }

  update() {
    if (!this.subject) return;
    this.#draw();
    this.machine.update(this.#measure);
  }

  /** Whether the subject has a part in what shares are now of. */
  get hasShare() {
    return this.#sums(() => 0, 1).total[0] > 0;
  }

  get #measure() {
    const { measure, measures } = this.selection;
    return this.subject.isCompile && measure.name === "compiling" ? measures.running : measure;
  }

  #draw() {
    const { profile, subject } = this;
    const { index, signature, finding, fix } = subject;
    const shown = profile.functions[index] ?? { ...subject, ...UNSAMPLED };
    const { note, lines, file } = shown;
    const { self, total } = this.#sumsByLine(lines);
    this.#drawTitle(shown);
    const hottest = largest(total);
    subject.line ??= lines[total.indexOf(hottest)] ?? null;
    const findings =
      index === null ? [finding].filter(Boolean) : this.findings.inFunction(index, signature);
    const noteRow = (each) => proseRow("noted", this.findings.note(each));
    const rows = lines.flatMap((line, row) => {
      const number = make("button", { type: "button", ariaLabel: `Line ${line}` }, line);
      const element = make(
        "tr",
        { className: line === subject.line ? "chosen" : "" },
        ...heatCells(self[row], total[row], this.#measure.total, hottest),
        cell("number quiet", number),
        sourceCell(profile.files[file]?.[line] ?? ""),
      );
      element.classList.toggle("counted", Boolean(finding?.lines.includes(line)));
      element.onclick = () => this.#chooseLine(line, element);
      const isAfterGap = !note && row > 0 && line > lines[row - 1] + 1;
      const notes = findings.filter((each) => each.line === line).map(noteRow);
      return [...(isAfterGap ? [gapRow()] : []), element, ...notes];
    });
    byId("lines").replaceChildren(
      ...(note ? [proseRow("", note)] : []),
      ...findings.filter((each) => !lines.includes(each.line)).map(noteRow),
      ...(rows.length ? [titleRow("self", "total", "line", "source")] : this.#callerRows()),
      ...rows,
    );
    setTabStop(byId("lines"));
    const isShown = (each) => each === fix || (index !== null && each.index === index);
    byId("fix").replaceChildren(...profile.fixes.filter(isShown).map(fixNote));
  }

  /** For a function that has no lines, the nearest lines that call it. */
  #callerRows() {
    const { profile, subject } = this;
    const { frameFunction, frameLine, nodeFrame } = profile;
    const own = profile.innermost((frame) => frameFunction[frame] === subject.index);
    const withLine = profile.innermost((frame) => frameLine[frame]);
    const callers = new Map();
    this.#measure.amounts.forEach((amount, stack) => {
      const leaf = profile.stackNode[stack];
      if (!(amount && withLine[own[leaf]])) return;
      const frame = nodeFrame[withLine[own[leaf]]];
      const [index, line] = [frameFunction[frame], frameLine[frame]];
      const caller = callers.get(`${index} ${line}`) ?? { index, line, self: 0, total: 0 };
      caller.self += own[leaf] === leaf ? amount : 0;
      caller.total += amount;
      callers.set(`${index} ${line}`, caller);
    });
    const ranked = [...callers.values()].sort((one, other) => other.total - one.total);
    const rows = ranked.slice(0, MOST_CALLING_LINES).map(({ index, line, self, total }) => {
      const { name, file } = profile.functions[index];
      return make(
        "tr",
        { onclick: () => this.onChoose({ index, line }) },
        ...heatCells(self, total, this.#measure.total, ranked[0].total),
        cell("number quiet", make("button", { type: "button" }, `${name}:${line}`)),
        sourceCell(profile.files[file]?.[line]?.trim() ?? ""),
      );
    });
    return rows.length ? [titleRow("self", "total", "called from", "source"), ...rows] : [];
  }

  /** Self and total by `keyOf(frame)`, which is below `count`, for the subject's frames alone. */
  #sums(keyOf, count) {
    const { frameFunction, frameSignature } = this.profile;
    const { index, signature } = this.subject;
    const keys = frameFunction.map((own, frame) => {
      const isOwn = own === index && (!signature || frameSignature[frame] === signature);
      return (isOwn ? keyOf(frame) : null) ?? count;
    });
    const { self, total } = this.profile.sums(this.#measure.amounts, keys, count + 1);
    return { self: self.subarray(0, count), total: total.subarray(0, count) };
  }

  #sumsByLine(lines) {
    const rowOf = new Map(lines.map((line, row) => [line, row]));
    return this.#sums((frame) => rowOf.get(this.profile.frameLine[frame]), lines.length);
  }

  #drawTitle({ name, kind, place }) {
    const { isComparison } = this.profile;
    const { self, total } = this.#sums(() => 0, 1);
    const share = ([amount]) => percent(amount, this.#measure.total);
    const base = this.#measure === this.selection.measure ? "" : ` of the ${this.#measure.what}`;
    const shares = isComparison
      ? "shares of the new time"
      : `${share(self)} self, ${share(total)} total${base}`;
    const title = make("span", { className: "name", title: name }, name);
    byId("source-title").replaceChildren(
      isComparison || !kind ? title : withSwatch(title, kind),
      make(
        "span",
        { className: "quiet" },
        ["", kind, place, shares].filter((x, at) => x || !at).join(" · "),
      ),
    );
  }

  #chooseLine(line, element) {
    this.subject.line = line;
    byId("lines").querySelector(".chosen")?.classList.remove("chosen");
    element.classList.add("chosen");
    this.machine.show(this.subject, this.#measure);
  }
}

/** A line that is too long goes on under its own start. */
function sourceCell(text) {
  const element = cell("text", text);
  element.style.setProperty("--indent", `${text.length - text.trimStart().length + 2}ch`);
  return element;
}

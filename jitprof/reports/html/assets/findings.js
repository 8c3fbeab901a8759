// The cards of findings and of measured fixes, and the notes that stand for them in the source.

import { byId, make, percent, sum } from "./dom.js";

/** Text in backticks is the user's code. */
const withCode = (words) =>
  words.split("`").map((piece, at) => (at % 2 ? make("code", {}, piece) : piece));

const paragraph = (className, words) =>
  words ? [make("p", { className }, ...withCode(words))] : [];

const extentOf = ({ lines }) =>
  lines.length > 1 ? ` on lines ${lines[0]} to ${lines.at(-1)}` : "";

export class Findings {
  constructor(selection, onChoose) {
    Object.assign(this, { selection, profile: selection.profile });
    const card = (subject, ...children) => {
      const onclick = () => onChoose(subject);
      const button = make("button", { type: "button", onclick }, ...children);
      return byId("findings").appendChild(make("li", {}, button));
    };
    for (const fix of this.profile.fixes) {
      const gain = make("strong", {}, fix.speedup > 1 ? `${fix.speedup.toFixed(1)}×` : "–");
      const outcome = fix.patch.length ? "has a measured fix" : "has no fix";
      const words = make("span", {}, make("b", {}, fix.name), " ", outcome);
      card({ ...fix, fix }, gain, words).className = fix.patch.length ? "fix" : "fine";
    }
    this.cards = this.profile.findings.map((finding) => {
      const words = make("span", {}, make("b", {}, this.#placeOf(finding)), " ");
      words.append(...withCode(finding.message));
      const element = card({ ...finding, finding }, make("strong"), words);
      element.className = finding.advice ? "" : "fine";
      return element;
    });
  }

  /** A loop's share is that of all its lines. */
  #placeOf({ place, line, lines }) {
    const isRange = lines.length > 1 && place.endsWith(`:${line}`);
    return isRange ? `${place.slice(0, -String(line).length)}${lines[0]}–${lines.at(-1)}` : place;
  }

  update() {
    const { selection, profile } = this;
    this.seconds = new Float64Array(profile.findings.length);
    selection.spots.forEach((seconds, spot) => {
      for (const at of profile.claims[profile.spotClaim[spot]]) this.seconds[at] += seconds;
    });
    for (const piece of profile.compiles.flatMap(({ pieces }) => pieces)) {
      const seconds = (sum(piece.times) / 1e9) * selection.shareOfCompile(piece);
      for (const at of piece.findings) this.seconds[at] += seconds;
    }
    profile.findings.forEach((finding, at) => {
      this.cards[at].querySelector("strong").textContent = this.#cost(at);
      this.cards[at].classList.toggle("absent", !this.seconds[at] || !selection.finds(finding));
    });
  }

  /** A share of the running time. Where it is no part of the page's base, it is in seconds. */
  #cost(at) {
    const { name, total } = this.selection.measure;
    const seconds = `${this.seconds[at].toFixed(1)} s`;
    if (this.profile.findings[at].isCompile) return seconds;
    return name === "running" ? percent(this.seconds[at], total) : `${seconds} running`;
  }

  /** Those of a function, or of one signature of it. */
  inFunction(index, signature) {
    return this.profile.findings.filter(
      (each) =>
        each.index === index && (!signature || !each.signature || each.signature === signature),
    );
  }

  note(finding) {
    const { message, cause, evidence, advice } = finding;
    const cost = make("strong", {}, this.#cost(this.profile.findings.indexOf(finding)));
    const head = make("p", {}, cost, `${extentOf(finding)}: `, ...withCode(message));
    head.append(" ", cause && make("span", { className: "tag" }, cause));
    const parts = [head, ...paragraph("quiet", evidence), ...paragraph("", advice)];
    return make("div", { className: advice ? "note" : "note fine" }, ...parts);
  }
}

export function fixNote({ verdict, assumptions, patch }) {
  const kindOf = (line) =>
    /^(\+\+\+|---) [ab"]|^@@|^diff |^#/.test(line)
      ? "quiet"
      : ({ "+": "added", "-": "removed" }[line[0]] ?? "");
  const lines = patch.map((line) => make("div", { className: kindOf(line) }, line));
  const items = assumptions.map((each) => make("li", {}, ...withCode(each)));
  return make(
    "div",
    { className: patch.length ? "note fix" : "note fine" },
    make("p", {}, make("strong", {}, patch.length ? "Measured fix: " : ""), ...withCode(verdict)),
    make("ul", {}, ...items),
    make("div", { className: "code diff", hidden: !patch.length }, ...lines),
  );
}

// The sortable tables of functions, of compiles and of the lines that allocate.

import { byId, cell, make, percent, signed, sizeText, withSwatch } from "./dom.js";

const ROWS_AT_A_TIME = 200;

/** Each table, and the measure that goes with it. */
export const MEASURE_OF_TABLE = {
  functions: "time",
  compiles: "time",
  peak: "peak",
  end: "end",
  churn: "allocated",
};

/** A column has a `title`, a `value` to sort by and, for a number, a way to `write` it. */
class SortedTable {
  #shown = ROWS_AT_A_TIME;

  constructor(id, columns, onChoose) {
    Object.assign(this, { table: byId(id), columns, onChoose, rows: [] });
    this.heads = columns.map((column) => {
      const button = make("button", { type: "button" }, column.title);
      button.onclick = () => this.#sortBy(column);
      return make("th", { className: column.write ? "number" : "", scope: "col" }, button);
    });
    this.body = make("tbody");
    this.table.append(make("thead", {}, make("tr", {}, ...this.heads)), this.body);
    this.#sortBy(columns[0]);
  }

  show(rows) {
    this.rows = rows;
    this.#draw();
  }

  #sortBy(column) {
    this.descends = column === this.order ? !this.descends : Boolean(column.write);
    this.order = column;
    this.heads.forEach((head, index) => {
      const direction = this.descends ? "descending" : "ascending";
      head.ariaSort = this.columns[index] === column ? direction : "none";
    });
    this.#draw();
  }

  #draw() {
    const { value, write } = this.order;
    const compare = (a, b) => (write ? value(a) - value(b) : value(a).localeCompare(value(b)));
    this.rows.sort((a, b) => (this.descends ? compare(b, a) : compare(a, b)));
    this.body.replaceChildren(...this.rows.slice(0, this.#shown).map((row) => this.#element(row)));
    if (this.rows.length > this.#shown) this.#offerMore();
  }

  #element(row) {
    const cells = this.columns.map(({ title, value, write }) => {
      if (write) return cell("number", write(value(row)));
      if (title !== "Function") return cell("quiet", value(row));
      const name = withSwatch(
        make("button", { type: "button", title: row.name }, row.name),
        row.colour || row.kind,
      );
      return cell("name", name);
    });
    return make("tr", { onclick: () => this.onChoose(row) }, ...cells);
  }

  #offerMore() {
    const more = make("button", { type: "button" }, `${this.rows.length - this.#shown} more…`);
    more.onclick = () => {
      this.#shown += ROWS_AT_A_TIME;
      this.#draw();
    };
    this.body.append(make("tr", {}, make("td", { colSpan: this.columns.length }, more)));
  }
}

// A comparison's legend has these colours, and Python's blue would read as "faster".
const colourOfChange = (seconds) =>
  Math.abs(seconds) < 0.0005 ? "idle" : seconds > 0 ? "slower" : "faster";
const fixed = (seconds) => seconds.toFixed(3);
const roughly = (count) =>
  count.toLocaleString("en", { maximumSignificantDigits: 2, roundingMode: "halfEven" });
/** The same as Python's `margin_text`. */
const marginText = (bytes) =>
  bytes === null ? "±?" : bytes ? `±${sizeText(Math.max(bytes, 1e5))}` : "exact";
const column = (title, field, write) => ({ title, value: (row) => row[field], write });

export class Tables {
  constructor(profile, onChoose, onReveal) {
    Object.assign(this, { profile, onReveal });
    const share = (seconds) => percent(seconds, profile.total);
    const [unit, amount] = profile.hasCounts ? ["count", profile.write] : ["s", fixed];
    const times = profile.isComparison
      ? [
          column("Change", "change", signed),
          column(`Old ${unit}`, "old", amount),
          column(`New ${unit}`, "self", amount),
        ]
      : [
          column("Self", "self", share),
          column("Total", "total", share),
          column(unit, "self", amount),
        ];
    const [name, place] = [column("Function", "name"), column("Location", "place")];
    this.functions = new SortedTable("functions", [...times, name, place], onChoose);
    const phases = ["Typing", "Lowering", "LLVM"].map((title) =>
      column(title, title.toLowerCase(), fixed),
    );
    const details = [column("Cache", "cache"), column("Signature", "signature"), place];
    this.compiles = new SortedTable(
      "compiles",
      [column("Seconds", "seconds", fixed), name, ...phases, ...details],
      onChoose,
    );
    byId("show-compiles").hidden = !profile.compiles.length;
    const where = [name, place, column("Heap", "heap"), column("Called from", "callers")];
    const sites = profile.memory?.sites ?? {};
    const hasProcesses = Object.values(sites).some(([row]) => row?.process);
    if (hasProcesses) where.unshift(column("Process", "process", String));
    const blocks = column("Blocks", "blocks", roughly);
    const margin = column("Margin", "margin", marginText);
    const amounts = {
      peak: [column("At the peak", "bytes", sizeText), margin],
      end: [column("At the end", "bytes", sizeText), margin],
      churn: [column("Churned", "bytes", sizeText), margin, blocks],
    };
    this.sites = Object.entries(sites).map(([id, rows]) => [
      new SortedTable(id, [...amounts[id], ...where], onChoose),
      rows,
    ]);
    byId("memory").hidden = !profile.memory;
    for (const id in MEASURE_OF_TABLE) byId(`show-${id}`).onclick = () => this.reveal(id);
  }

  reveal(chosen) {
    for (const id in MEASURE_OF_TABLE) {
      byId(id).hidden = id !== chosen;
      byId(`show-${id}`).ariaPressed = id === chosen;
    }
    this.onReveal(MEASURE_OF_TABLE[chosen]);
  }

  /** `isFound` is null without a search, and `range` without a time range. */
  update(isFound, range) {
    const { functions, frameFunction, oldSeconds, compiles } = this.profile;
    const { self, total } = this.profile.sums(frameFunction, functions.length);
    const old = oldSeconds && this.profile.sums(frameFunction, functions.length, oldSeconds);
    const rows = functions.map(({ name, kind, place }, index) => {
      const times = { self: self[index], total: total[index], old: old?.self[index] ?? 0 };
      const change = times.self - times.old;
      return { index, name, kind, place, ...times, change, colour: old && colourOfChange(change) };
    });
    const kept = rows.filter((row) => (row.total || row.old) && (isFound?.[row.index] ?? true));
    this.functions.show(kept.sort((a, b) => b.total - a.total));
    const overlaps = ([start, end]) => !range || (start < range[1] && end > range[0]);
    this.compiles.show(compiles.filter((row) => row.spans.some(overlaps)));
    for (const [table, sites] of this.sites) {
      table.show(sites.filter((row) => !isFound || isFound[row.index]));
    }
  }
}

// The table under the graph: of functions, of compiles, or of the lines that allocate.

import { byId, counted, percent, signed, sizeText, sum } from "./dom.js";
import { column, SortedTable } from "./sorted.js";

const MEMORY_TITLES = { peak: "At the peak", end: "At the end", churn: "Churned" };
const COMPILE_PHASES = ["Typing", "Lowering", "LLVM"];
const MOST_CALLERS = 10;

// A comparison's legend has these colours, and Python's blue would read as "faster".
const colourOfChange = (seconds) =>
  Math.abs(seconds) < 0.0005 ? "idle" : seconds > 0 ? "slower" : "faster";
const fixed = (seconds) => seconds.toFixed(3);
const roughly = (count) =>
  count.toLocaleString("en", { maximumSignificantDigits: 2, roundingMode: "halfEven" });
/** The same as Python's `margin_text`. */
const marginText = (bytes) =>
  Number.isNaN(bytes) ? "±?" : bytes ? `±${sizeText(Math.max(bytes, 1e5))}` : "exact";

export class Tables {
  constructor(selection, onChoose) {
    Object.assign(this, { selection, profile: selection.profile });
    const { isComparison, hasCounts, write, memory } = this.profile;
    const share = (amount) => percent(amount, selection.measure.total);
    const [unit, amount] = hasCounts ? ["count", write] : ["s", fixed];
    const [name, place] = [column("Function", "name"), column("Location", "place")];
    const times = isComparison
      ? [
          column("Change", "change", signed),
          column(`Old ${unit}`, "old", amount),
          column(`New ${unit}`, "self", amount),
        ]
      : [
          column("Self", "self", share),
          column(`Self ${unit}`, "self", amount),
          column("Total", "total", share),
        ];
    const columns = {
      functions: [...times, name, place],
      compiles: [
        column("Seconds", "seconds", fixed),
        ...[name, column("Signature", "types")],
        ...COMPILE_PHASES.map((title) => column(title, title, fixed)),
        ...[column("Cache", "cache"), place],
      ],
    };
    for (const [id, title] of Object.entries(MEMORY_TITLES)) {
      columns[id] = [
        column(title, "bytes", sizeText),
        column("Margin", "margin", marginText),
        id === "churn" ? column("Blocks", "blocks", roughly) : column("Share", "bytes", share),
        ...(memory?.sites[0]?.pid ? [column("Process", "pid", String)] : []),
        ...[name, place, column("Heap", "heap"), column("Called from", "callers")],
      ];
    }
    this.tables = {};
    for (const id in columns) this.tables[id] = new SortedTable(id, columns[id], onChoose);
  }

  /** Shows the selection, and says in the search's readout what the table then holds. */
  update() {
    const { measure, words } = this.selection;
    const hasCompiles = measure.name === "compiling" && this.profile.compiles.length > 0;
    byId("by-function").parentElement.hidden = !hasCompiles;
    const showsCompiles = hasCompiles && !byId("by-function").checked;
    const id = showsCompiles ? "compiles" : measure.isTime ? "functions" : measure.name;
    const [noun, rows] = showsCompiles
      ? ["signature", this.#compiles()]
      : measure.isTime
        ? ["function", this.#functions()]
        : ["line", this.#sites()];
    for (const each in this.tables) byId(each).hidden = each !== id;
    this.shown = this.tables[id];
    this.shown.show(rows);
    const found = sum(measure.amounts.filter((_, stack) => this.selection.findsStack(stack)));
    const amount = showsCompiles
      ? measure.write(sum(rows.map(({ seconds }) => seconds)))
      : percent(found, measure.total);
    const readout = rows.length ? `${counted(rows.length, noun)}, ${amount}` : "Nothing found";
    byId("matches").textContent = words ? readout : "";
  }

  #functions() {
    const { profile, selection } = this;
    const { functions, frameFunction, oldSeconds } = profile;
    const { self, total } = profile.sums(
      selection.measure.amounts,
      frameFunction,
      functions.length,
    );
    const old = oldSeconds && profile.sums(oldSeconds, frameFunction, functions.length);
    const rows = functions.map(({ name, kind, place }, index) => {
      const times = { self: self[index], total: total[index], old: old?.self[index] ?? 0 };
      const change = times.self - times.old;
      return { index, name, kind, place, ...times, change, colour: old && colourOfChange(change) };
    });
    const kept = rows.filter((row) => (row.total || row.old) && selection.finds(row));
    return kept.sort((a, b) => b.total - a.total);
  }

  #compiles() {
    const { profile, selection } = this;
    const rows = profile.compiles.map((row) => {
      const [times, cache] = [new Float64Array(4), [0, 0]];
      for (const piece of row.pieces) {
        const share = selection.shareOfCompile(piece);
        for (const at of times.keys()) times[at] += (share * piece.times[at]) / 1e9;
        for (const at of cache.keys()) cache[at] += share && (piece.cache?.[at] ?? 0);
      }
      const [hits, misses] = cache;
      const uses = [
        hits && counted(hits, "hit"),
        misses && `${misses} miss${misses > 1 ? "es" : ""}`,
      ];
      return {
        ...row,
        ...Object.fromEntries(COMPILE_PHASES.map((title, at) => [title, times[at]])),
        seconds: sum(times),
        isCompile: true,
        types: profile.signatures[row.signature],
        cache: uses.filter(Boolean).join(", "),
      };
    });
    return rows.filter((row) => row.seconds && selection.finds(row));
  }

  /** A line that allocates for several callers has a row under it for each. */
  #sites() {
    const { memory, stackCount } = this.profile;
    const { name, amounts } = this.selection.measure;
    const first = stackCount - memory.site.length;
    const isKept = (at) => amounts[first + at] && this.selection.findsStack(first + at);
    const sizes = (members) => ({
      bytes: sum(members.map((at) => amounts[first + at])),
      margin: Math.sqrt(sum(members.map((at) => (memory.margins[name][at] ?? Number.NaN) ** 2))),
      blocks: sum(members.map((at) => memory.blocks[at])),
    });
    const bySite = Map.groupBy([...memory.site.keys()].filter(isKept), (at) => memory.site[at]);
    return [...bySite].map(([site, members]) => {
      const parts = [...Map.groupBy(members, (at) => memory.chain[at])]
        .map(([chain, own]) => ({ ...memory.chains[chain], ...sizes(own) }))
        .sort((a, b) => b.bytes - a.bytes);
      const heaps = new Set(members.map((at) => memory.heap[at]));
      const heap = heaps.size > 1 ? "mixed" : [...heaps][0];
      const row = { ...memory.sites[site], ...sizes(members), heap };
      if (parts.length === 1) return { ...row, callers: parts[0].callers };
      const named = (part) => ({ ...part, name: part.callers || "(no caller)", callers: "" });
      const callers = counted(parts.length, "caller");
      return { ...row, callers, parts: parts.slice(0, MOST_CALLERS).map(named) };
    });
  }
}

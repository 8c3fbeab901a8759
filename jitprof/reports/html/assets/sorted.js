// A table that sorts by any column, and shows its rows a part at a time.

import { byId, cell, make, moveWithArrows, setTabStop, withSwatch } from "./dom.js";

const ROWS_AT_A_TIME = 200;

/** A column has a `title`, the `field` of a row that it shows and, for a number, how to `write` it. */
export const column = (title, field, write) => ({ title, field, write });

/** A row may have `parts`, which are rows that stay under it. */
export class SortedTable {
  #shown = ROWS_AT_A_TIME;

  constructor(id, columns, onChoose) {
    Object.assign(this, { table: byId(id), columns, onChoose, rows: [] });
    this.heads = columns.map((each) => {
      const button = make("button", { type: "button" }, each.title);
      button.onclick = () => this.#sortBy(each);
      return make("th", { className: each.write ? "number" : "", scope: "col" }, button);
    });
    this.body = make("tbody");
    this.table.append(make("thead", {}, make("tr", {}, ...this.heads)), this.body);
    moveWithArrows(this.table);
    this.#sortBy(columns[0]);
  }

  show(rows) {
    this.rows = rows;
    this.#draw();
  }

  #sortBy(chosen) {
    this.descends = chosen === this.order ? !this.descends : Boolean(chosen.write);
    this.order = chosen;
    this.heads.forEach((head, index) => {
      const direction = this.descends ? "descending" : "ascending";
      head.ariaSort = this.columns[index] === chosen ? direction : "none";
    });
    this.#draw();
  }

  #draw() {
    const { field, write } = this.order;
    const compare = (a, b) => (write ? a[field] - b[field] : a[field].localeCompare(b[field]));
    this.rows.sort((a, b) => (this.descends ? compare(b, a) : compare(a, b)));
    this.body.replaceChildren();
    this.#append(0);
    setTabStop(this.table);
  }

  #append(first) {
    for (const row of this.rows.slice(first, this.#shown)) {
      this.body.append(...[row, ...(row.parts ?? [])].map((each) => this.#element(each, row)));
    }
    if (this.rows.length > this.#shown) this.#offerMore();
  }

  #element(row, whole) {
    const isPart = row !== whole;
    const cells = this.columns.map(({ field, write }) => {
      if (write) return cell("number", row[field] === undefined ? "" : write(row[field]));
      if (field !== "name") return cell(`quiet ${field}`, row[field] ?? "");
      const name = make("button", { type: "button", tabIndex: -1 }, row.name);
      return cell("name", isPart ? name : withSwatch(name, row.colour || row.kind));
    });
    const element = make("tr", { className: isPart ? "part" : "" }, ...cells);
    element.onclick = () => {
      this.body.querySelector(".chosen")?.classList.remove("chosen");
      element.classList.add("chosen");
      this.onChoose(row);
    };
    return element;
  }

  #offerMore() {
    const words = `${(this.rows.length - this.#shown).toLocaleString("en")} more…`;
    const more = make("button", { type: "button", tabIndex: -1 }, words);
    const row = make("tr", {}, make("td", { colSpan: this.columns.length }, more));
    more.onclick = () => {
      const [first, last] = [this.#shown, row.previousElementSibling];
      this.#shown += ROWS_AT_A_TIME;
      row.remove();
      this.#append(first);
      last.nextElementSibling.querySelector("button").focus();
    };
    this.body.append(row);
  }
}

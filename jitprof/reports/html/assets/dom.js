// Making elements and writing numbers. Users' text only ever becomes text nodes.

export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const cell = (className, ...children) => make("td", { className }, ...children);

const COLOURED = new Set(
  `jit python native virtual unknown interpreter compiler gc spin gil idle
  slower faster resident tracked`.split(/\s+/),
);

export const colourOf = (name) => `var(--${COLOURED.has(name) ? name : "other"})`;

export function withSwatch(element, name) {
  element.classList.add("swatch");
  element.style.setProperty("--swatch", colourOf(name));
  return element;
}

/** Resolves the CSS variables in a colour, which a canvas cannot do. */
export function paint(colour) {
  const probe = document.body.appendChild(make("i"));
  probe.style.color = colour;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

/** Clears a canvas, and gives its context in CSS pixels. */
export function freshContext(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

export function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 0.05 ? "<0.1%" : `${share.toFixed(1)}%`;
}

export const secondsText = (seconds) => `${seconds.toFixed(seconds < 100 ? 3 : 1)} s`;

const DECIMALS = [0, 1, 2].map((digits) => {
  const length = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return new Intl.NumberFormat("en", { ...length, roundingMode: "halfEven" });
});

/** The same as Python's `size_text`. It rounds alike because it is given all the digits. */
export function sizeText(bytes) {
  if (bytes < 1e5) return bytes ? "<0.1 MB" : "0 MB";
  const [unit, size, digits] =
    bytes < 999.5e6
      ? ["MB", bytes / 1e6, bytes < 99.95e6 ? 1 : 0]
      : ["GB", bytes / 1e9, bytes < 9.995e9 ? 2 : 1];
  return `${DECIMALS[digits].format(size.toFixed(60))} ${unit}`;
}

export const signed = (seconds) => `${seconds < 0 ? "−" : "+"}${Math.abs(seconds).toFixed(3)}`;

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const sum = (amounts) => amounts.reduce((total, amount) => total + amount, 0);

export const largest = (amounts) => amounts.reduce((most, amount) => Math.max(most, amount), 0);

/** Two cells with shares of the whole, tinted by how they compare with the hottest. */
export function heatCells(self, total, whole, hottest) {
  return [self, total].map((amount) => {
    const element = cell(amount ? "number warm" : "number", amount ? percent(amount, whole) : "");
    element.style.setProperty("--share", Math.min(1, amount / (hottest || 1)));
    return element;
  });
}

export const titleRow = (...titles) =>
  make(
    "tr",
    {},
    ...titles.map((title, at) =>
      make("th", { className: at < titles.length - 1 ? "number" : "", scope: "col" }, title),
    ),
  );

/** A row of a listing that is one paragraph. */
export const proseRow = (className, ...children) =>
  make("tr", { className }, make("td", { className: "prose", colSpan: 4 }, ...children));

/** Scrolls only its own panel. It leaves room below for `below`, a later row. */
export function scrollToRow(row, below = row) {
  const box = row?.closest(".scroll");
  if (!box) return;
  const topOf = (element) => element.getBoundingClientRect().top - box.getBoundingClientRect().top;
  const height = topOf(below) + below.offsetHeight - topOf(row);
  box.scrollTop += topOf(row) - Math.max(row.offsetHeight * 1.5, (box.clientHeight - height) / 2);
}

/** Makes a table one stop for Tab. The arrow keys move between the buttons of its rows. */
export function moveWithArrows(table) {
  const buttons = () => [...table.querySelectorAll("td button")];
  table.addEventListener("focusin", ({ target }) => {
    if (!target.matches("td button")) return;
    for (const button of buttons()) button.tabIndex = button === target ? 0 : -1;
  });
  table.addEventListener("keydown", (event) => {
    const all = buttons();
    const at = all.indexOf(event.target);
    const steps = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: all.length - 1 };
    if (at < 0 || !(event.key in steps)) return;
    event.preventDefault();
    all[steps[event.key]]?.focus();
  });
}

/** After the rows of such a table have changed: Tab goes to the chosen one, or else the first. */
export function setTabStop(table) {
  const stop = table.querySelector(".chosen button") ?? table.querySelector("td button");
  for (const button of table.querySelectorAll("td button")) {
    button.tabIndex = button === stop ? 0 : -1;
  }
}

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

/** A share of the whole, tinted by how it compares with the hottest. */
export function heatCell(seconds, whole, hottest) {
  const element = cell(seconds ? "number warm" : "number", seconds ? percent(seconds, whole) : "");
  element.style.setProperty("--share", Math.min(1, seconds / (hottest || 1)));
  return element;
}

export function scrollToRow(row) {
  const box = row?.closest(".scroll");
  if (box) box.scrollTop = row.offsetTop - box.clientHeight / 2;
}

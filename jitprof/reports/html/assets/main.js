// Puts the parts together.

import { byId, make, percent, secondsText, withSwatch } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { Profile } from "./profile.js";
import { SourceView } from "./source.js";
import { MEASURE_OF_TABLE, Tables } from "./tables.js";
import { Timeline } from "./timeline.js";

const profile = await Profile.read();
const sourceView = new SourceView(profile);
const flameGraph = new FlameGraph(profile, (index) => sourceView.show(index));
const tables = new Tables(
  profile,
  ({ index, line }) => index !== null && sourceView.show(index, line),
  setMeasure,
);
const timeline = new Timeline(profile, (filter) => {
  profile.filter(filter);
  update();
});

function update() {
  const [from, to] = timeline.range;
  const selected = `${secondsText(profile.total)} between ${from.toFixed(2)} and ${to.toFixed(2)} s`;
  const caveat = profile.findings.length ? " · findings are of the whole run" : "";
  byId("totals").textContent = timeline.isWhole ? profile.totals : selected + caveat;
  timeline.update();
  flameGraph.update();
  sourceView.update();
  search();
}

function setMeasure(name) {
  if (name === profile.measureName) return;
  profile.measureName = byId("measure").value = name;
  update();
}

function showMeasure(name) {
  tables.reveal(Object.keys(MEASURE_OF_TABLE).find((id) => MEASURE_OF_TABLE[id] === name));
}

function search() {
  const words = byId("search").value.trim();
  const found = words ? profile.search(words) : null;
  const count = found?.isFound.filter(Boolean).length;
  const { total, what } = profile.measure;
  byId("matches").textContent = found
    ? `${count} found, in ${percent(found.amount, total)} of ${what}`
    : "";
  flameGraph.highlight(found?.isFound);
  tables.update(found?.isFound, timeline.isWhole ? null : timeline.range);
}

function findingCard({ kind, share, place, message, cause, evidence, advice, index, line }) {
  const button = make(
    "button",
    { type: "button", className: advice ? "" : "fine", title: "Measured over the whole run" },
    make("strong", {}, `${Math.round(100 * share)}%`),
    make("span", {}, make("b", {}, place), ` ${message} `, make("code", {}, cause ?? "")),
    make("span", { className: "quiet" }, [evidence, advice].join(" ").trim()),
  );
  button.onclick = () => {
    tables.reveal(kind === "compile" ? "compiles" : "functions");
    if (index !== null) sourceView.show(index, line);
  };
  return make("li", {}, button);
}

function showHottestSource() {
  const hottest =
    profile.hottestFunction(({ lines, note }) => lines.length && !note) ??
    profile.hottestFunction(({ lines }) => lines.length);
  if (hottest !== null) sourceView.show(hottest);
}

function setUpTheme() {
  const preference = matchMedia("(prefers-color-scheme: dark)");
  const apply = (isDark) => {
    document.documentElement.dataset.theme = isDark ? "dark" : "light";
    byId("theme").textContent = isDark ? "Light" : "Dark";
    byId("theme").onclick = () => apply(!isDark);
    timeline.draw();
    flameGraph.draw();
  };
  preference.onchange = () => apply(preference.matches);
  apply(preference.matches);
}

const colours = profile.isComparison
  ? ["slower", "faster"]
  : new Set(profile.functions.map(({ kind }) => kind).sort());
byId("kinds").append(...[...colours].map((name) => withSwatch(make("li", {}, name), name)));
byId("notes").append(...profile.notes.map((note) => make("li", {}, note)));
byId("findings").append(...profile.findings.map(findingCard));
byId("time").hidden = profile.isComparison;
byId("lanes").hidden = !profile.binCount;
byId("measure").hidden = !profile.memory;
byId("measure").value = profile.measureName;
byId("measure").onchange = () => showMeasure(byId("measure").value);
byId("search").oninput = search;
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  byId("search").focus();
};
setUpTheme();
update();
if (profile.memory && !profile.total) showMeasure("peak");
showHottestSource();
document.body.dataset.drawn = "";

// Puts the parts together.

import { byId, make, withSwatch } from "./dom.js";
import { Findings } from "./findings.js";
import { FlameGraph } from "./flame.js";
import { Header } from "./header.js";
import { Profile } from "./profile.js";
import { Selection } from "./selection.js";
import { SourceView } from "./source.js";
import { Tables } from "./tables.js";
import { Timeline } from "./timeline.js";

const profile = await Profile.read();
const selection = new Selection(profile, update);
const header = new Header(selection);
const timeline = new Timeline(selection);
const findings = new Findings(selection, (subject) => {
  if (!subject.isCompile && selection.measureName !== "running") {
    selection.change({ measureName: "running" });
  }
  goTo(subject);
  // Where the panels are in one column, the source is out of sight.
  byId("source").scrollIntoView({ block: "nearest" });
});
const sourceView = new SourceView(selection, findings, goTo);
const flameGraph = new FlameGraph(selection, show);
const tables = new Tables(selection, goTo);
let matchShown = 0;
let isSourceChosen = false;

function update(changes) {
  for (const part of [header, timeline, findings, flameGraph, tables, sourceView]) part.update();
  if (selection.words && ("words" in changes || "measureName" in changes)) showMatch(0);
  else if ("measureName" in changes && !(isSourceChosen && sourceView.hasShare)) showHottest();
}

function show(subject) {
  isSourceChosen = true;
  sourceView.show(subject);
}

function goTo(subject) {
  show(subject);
  flameGraph.goTo(subject.index, subject.signature);
}

/** Matches are in the order of the table. */
function showMatch(number) {
  const { rows } = tables.shown;
  if (!rows.length) return;
  matchShown = (number + rows.length) % rows.length;
  goTo(rows[matchShown]);
}

function showHottest() {
  const hottest = (test) => profile.hottestFunction(selection.measure.amounts, test);
  const index =
    hottest(({ lines, note }) => lines.length && !note) ??
    hottest(({ lines }) => lines.length) ??
    hottest(() => true);
  if (index === null) return;
  isSourceChosen = false;
  sourceView.show({ index });
  if (flameGraph.isUntouched) flameGraph.goTo(index);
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
byId("time").hidden = profile.isComparison;
byId("by-function").onchange = () => tables.update();
byId("search").oninput = () => selection.change({ words: byId("search").value.trim() });
byId("search").onkeydown = ({ key, shiftKey }) => {
  if (key === "Enter" && selection.words) showMatch(matchShown + (shiftKey ? -1 : 1));
};
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === byId("search")) return;
  event.preventDefault();
  byId("search").focus();
};
const firstWithAny = header.names.find((name) => selection.measures[name].total);
selection.change({ measureName: firstWithAny ?? "running" });
setUpTheme();
const firstFix = profile.fixes.find(({ patch }) => patch.length) ?? profile.fixes[0];
if (firstFix) goTo({ ...firstFix, fix: firstFix });
document.body.dataset.drawn = "";

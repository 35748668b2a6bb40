// Draws one page of cases at a time, under a strip that shows them all. Text goes in only as text nodes.
"use strict";
const PAGE = 25, STRIP = 200, STATES = ["pass", "part", "fail", "error", "none"];
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const table = data.table.map(([state, score, rollouts, feedback]) => ({ state, score, rollouts, feedback }));
const cellOf = (column, row) => table[column.cells[row.at]];
const targets = new Set(data.targets);
const count = number => number.toLocaleString("en");

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// A case is ranked by its first score against its last on a base or a promoted attempt. Rejected work changes nothing.
const kept = data.columns.filter(column => !["rejected", "open"].includes(column.kind));
const rows = data.cases.map((id, at) => {
  const row = { id, at, target: targets.has(at) };
  const scored = kept.map(column => cellOf(column, row)).filter(cell => cell.score !== null);
  const last = scored.at(-1), change = last ? last.score - scored[0].score : 0;
  const error = data.columns.some(column => cellOf(column, row).state === "error");
  return { ...row, all: true, change, error, worse: change < 0, better: change > 0, short: last?.state !== "pass" };
});
rows.sort((a, b) => b.target - a.target || b.worse - a.worse || b.short - a.short || b.change - a.change || a.at - b.at);
let shown = rows, start = 0;

function sign({ state, score }) {
  return { pass: "✓", fail: "✕", error: "?", none: "·" }[state] ?? Math.min(score, 0.99).toFixed(2).slice(1);
}

function describe(column, row) {
  const { state, score, rollouts, feedback } = cellOf(column, row);
  const what = { none: "not run", error: "unmeasured, since it gave only errors" }[state]
    ?? `${score?.toFixed(2) ?? "no blocking criterion"} over ${count(rollouts)} rollout${rollouts === 1 ? "" : "s"}`;
  return `${row.id}, ${column.kind === "base" ? "the base" : `attempt ${column.label}`}: ${what}.${feedback && ` Feedback: ${feedback}`}`;
}

// Each line of pixels stands for a run of cases, and is shared among their states, so that no state is averaged away.
function strip(column) {
  const canvas = make("canvas", { width: 72, height: Math.min(STRIP, shown.length) }), pen = canvas.getContext("2d");
  for (let y = 0; y < canvas.height; y++) {
    const run = shown.slice(y * shown.length / canvas.height, (y + 1) * shown.length / canvas.height);
    const states = run.map(row => cellOf(column, row).state);
    let x = 0;
    for (const state of STATES) {
      const width = canvas.width * states.filter(each => each === state).length / run.length;
      pen.fillStyle = colours[state];
      pen.fillRect(x, y, width, 1);
      x += width;
    }
  }
  canvas.onclick = event => turnTo(event.offsetY / canvas.clientHeight * shown.length);
  return make("td", {}, canvas);
}

function line(row) {
  const cells = data.columns.map(column => {
    const cell = cellOf(column, row), title = describe(column, row);
    const tell = () => Object.assign(byId("cell"), { textContent: title, className: "chosen" });
    return make("td", { className: cell.state }, make("button", { title, onfocus: tell, onclick: tell }, sign(cell)));
  });
  const tag = row.target && targets.size < rows.length ? [make("small", {}, "target")] : [];
  return make("tr", {}, make("th", { scope: "row" }, row.id, ...tag), ...cells);
}

function turnTo(row) {
  start = Math.max(0, Math.floor(Math.min(row, shown.length - 1) / PAGE) * PAGE);
  const end = Math.min(start + PAGE, shown.length);
  body.replaceChildren(...shown.slice(start, end).map(line));
  byId("range").textContent = end ? `${count(start + 1)} to ${count(end)} of ${count(shown.length)}` : "No case matches.";
  byId("back").disabled = !start;
  byId("on").disabled = end === shown.length;
}

function filter() {
  const text = byId("find").value.trim().toLowerCase(), which = byId("show").value;
  shown = rows.filter(row => row[which] && row.id.toLowerCase().includes(text));
  const labels = data.columns.map(column =>
    make("th", { className: column.kind, scope: "col" }, make("a", { href: `#at-${column.at}`, title: column.name }, column.label)));
  head.replaceChildren(make("tr", {}, make("th", {}), ...labels));
  if (shown.length > PAGE) {
    const note = `All ${count(shown.length)} cases, top to bottom: targets first, then those that got worse or fall short. Click to jump.`;
    head.append(make("tr", {}, make("th", { className: "quiet" }, note), ...data.columns.map(strip)));
  }
  turnTo(0);
}

const theme = getComputedStyle(document.documentElement);
const colours = Object.fromEntries(STATES.map(state => [state, theme.getPropertyValue(`--${state}`)]));
const head = byId("heatmap").createTHead(), body = byId("heatmap").createTBody();
byId("finder").hidden = byId("pager").hidden = rows.length <= PAGE;
byId("find").oninput = byId("show").onchange = filter;
byId("back").onclick = () => turnTo(start - PAGE);
byId("on").onclick = () => turnTo(start + PAGE);
addEventListener("hashchange", () => byId(location.hash.slice(1))?.setAttribute("open", ""));
filter();
byId("heatmap").parentElement.scrollLeft = byId("heatmap").offsetWidth;  // the newest attempts

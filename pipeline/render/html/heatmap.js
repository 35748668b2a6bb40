// The table of cases: one page of them at a time, under a strip that shows them all. Text goes in only as text nodes.
"use strict";
const PAGE = 25, STRIP = 120, STATES = ["pass", "part", "fail", "error", "none"];
const LEFT_OUT = {
  withheld: "Its feedback was withheld: publish_feedback kept it off the forge, in the state_dir of the machine that ran it.",
  no_room: "The page has room for only the newest feedback. An export of the record holds the rest.",
};
const byId = id => document.getElementById(id);
const count = number => number.toLocaleString("en");
const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const figure = score => score.toFixed(score > 0.99 && score < 1 ? 4 : 2);

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

// The data

const data = JSON.parse(byId("data").textContent), columns = data.columns, targets = new Set(data.targets);
const table = data.table.map(([state, score, rollouts, shortfalls, feedback, leftOut]) =>
  ({ state, score, rollouts, shortfalls, feedback, leftOut }));
const cellOf = (column, row) => table[column.cells[row.at]];
const byAnchor = new Map(columns.map(column => [column.anchor, column]));

// What a column is compared with: an attempt's parent, and a baseline's forerunner.
let lastBase;
for (const column of columns) {
  column.before = column.kind === "base" ? lastBase : byAnchor.get(column.parent) ?? lastBase;
  if (column.kind === "base") lastBase = column;
}

// The nearest of those that has a score for the case.
function comparedWith(column, row) {
  let before = column.before;
  while (before && cellOf(before, row).score === null) before = before.before;
  return before;
}

function change(column, row) {
  const { score } = cellOf(column, row), before = score !== null && comparedWith(column, row);
  return before ? score - cellOf(before, row).score : 0;
}

// Rejected work does not change where a case stands.
function stillShort(row) {
  const last = columns.findLast(column => !["rejected", "open"].includes(column.kind) && cellOf(column, row).rollouts);
  return !last || cellOf(last, row).state !== "pass";
}

// Each filter is asked about one column, or about all when none is chosen.
const inAny = test => (row, only) => (only ? [only] : columns).some(column => test(column, row));
const FILTERS = {
  all: () => true,
  target: row => row.target,
  worse: inAny((column, row) => change(column, row) < 0),
  better: inAny((column, row) => change(column, row) > 0),
  short: (row, only) => only ? ["part", "fail"].includes(cellOf(only, row).state) : stillShort(row),
  error: inAny((column, row) => cellOf(column, row).state === "error"),
};
const rows = data.cases.map((id, at) => ({ id, at, target: targets.has(at) }));
for (const row of rows) Object.assign(row, { worse: FILTERS.worse(row), short: stillShort(row) });
rows.sort((a, b) => b.target - a.target || b.worse - a.worse || b.short - a.short || a.at - b.at);

// The panel

function summary(column, row) {
  const { state, score, rollouts } = cellOf(column, row);
  if (state === "none") return "Not run.";
  if (state === "error") return "Unmeasured, since it gave only errors.";
  const scored = score === null ? "no blocking criterion" : figure(score);
  return `${state === "pass" ? "Passes" : "Fails"}: ${scored} over ${plural(rollouts, "rollout")}.`;
}

function details(column, row) {
  const { score, rollouts, shortfalls, feedback, leftOut } = cellOf(column, row), before = comparedWith(column, row);
  const parts = [make("p", {}, summary(column, row))];
  if (before && score !== null) parts[0].append(` On ${before.name}: ${figure(cellOf(before, row).score)}.`);
  const criteria = shortfalls.map(([name, blocking, mean, below, bar]) => make("li", {}, make("code", {}, name),
    `${blocking ? "" : " (not blocking)"}: ${figure(mean)}, below ${bar} in ${count(below)} of ${plural(rollouts, "rollout")}.`));
  if (criteria.length) parts.push(make("ul", {}, ...criteria));
  if (feedback) parts.push(make("pre", {}, feedback));
  if (leftOut) parts.push(make("p", { className: "quiet" }, LEFT_OUT[leftOut]));
  return parts;
}

function openPanel(cell) {
  const row = shown[start + cell.parentElement.sectionRowIndex], column = columns[cell.cellIndex - 1];
  const parts = details(column, row), link = make("a", { href: `#${column.anchor}` }, column.name);
  closePanel();
  cell.ariaSelected = "true";
  byId("about").replaceChildren(make("h3", {}, make("code", {}, row.id), ", ", link), ...parts);
  byId("panel").hidden = false;
  byId("panel").scrollTop = 0;
  // The focus stays in the table, so a screen reader is told what the panel now says.
  byId("cell").textContent = parts.map(part => part.textContent).join(" ").replace(/\s+/g, " ");
}

function closePanel() {
  if (byId("panel").contains(document.activeElement)) tabStop.focus();
  body.querySelector("[aria-selected]")?.removeAttribute("aria-selected");
  byId("panel").hidden = true;
  byId("cell").textContent = "";
}

// The table

const grid = byId("heatmap"), head = grid.createTHead(), body = grid.createTBody();
let shown = rows, start = 0, tabStop;

function sign({ state, score }) {
  return { pass: "✓", fail: "✕", error: "?", none: "·" }[state] ?? Math.min(score, 0.99).toFixed(2).slice(1);
}

function line(row) {
  const cells = columns.map(column => {
    const cell = cellOf(column, row), title = `${row.id}, ${column.name}. ${summary(column, row)}`;
    return make("td", { className: cell.state, title }, make("button", { ariaLabel: title, tabIndex: -1 }, sign(cell)));
  });
  const tag = row.target && targets.size < rows.length ? [" ", make("small", {}, "target")] : [];
  return make("tr", {}, make("th", { scope: "row" }, row.id, ...tag), ...cells);
}

function columnHead({ kind, anchor, standing, label }) {
  return make("th", { className: kind, scope: "col" }, make("a", { href: `#${anchor}`, title: standing, tabIndex: -1 }, label));
}

// Each line of pixels stands for a run of cases, and is shared among their states, so that no state is averaged away.
function strip(column) {
  const canvas = make("canvas", { width: 72, height: Math.min(STRIP, shown.length) }), pen = canvas.getContext("2d");
  const theme = getComputedStyle(document.documentElement);
  const colours = Object.fromEntries(STATES.map(state => [state, theme.getPropertyValue(`--${state}`)]));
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

function turnTo(row) {
  closePanel();
  start = Math.max(0, Math.floor(Math.min(row, shown.length - 1) / PAGE) * PAGE);
  const end = Math.min(start + PAGE, shown.length);
  body.replaceChildren(...shown.slice(start, end).map(line));
  setTabStop(controlAt(end ? 0 : -1, columns.length));
  byId("range").textContent = end ? `${count(start + 1)} to ${count(end)} of ${count(shown.length)}` : "No case matches.";
  byId("back").hidden = byId("on").hidden = shown.length <= PAGE;
  byId("back").ariaDisabled = !start;  // a disabled button would drop the focus
  byId("on").ariaDisabled = end === shown.length;
  remember();
}

function filter(firstRow = 0) {
  const text = byId("find").value.trim().toLowerCase(), wanted = FILTERS[byId("show").value];
  byId("within").disabled = ["all", "target"].includes(byId("show").value);
  shown = rows.filter(row => row.id.toLowerCase().includes(text) && wanted(row, byAnchor.get(byId("within").value)));
  head.replaceChildren(make("tr", {}, make("th", { scope: "col" }, "Case"), ...columns.map(columnHead)));
  if (shown.length > PAGE) {
    const note = `All ${count(shown.length)} cases, top to bottom. Click to jump.`;
    head.append(make("tr", { className: "strip", ariaHidden: "true" }, make("th", { className: "quiet" }, note), ...columns.map(strip)));
  }
  turnTo(firstRow);
}

// The keyboard: the table is one tab stop, and the arrows move within it.

// Row -1 is the column heads, and column 0 would be the case's id.
function controlAt(row, column) {
  const cells = (row < 0 ? head.rows[0] : body.rows[Math.min(row, body.rows.length - 1)] ?? head.rows[0]).cells;
  return cells[Math.max(1, Math.min(column, columns.length))].firstChild;
}

function setTabStop(control) {
  if (tabStop) tabStop.tabIndex = -1;
  (tabStop = control).tabIndex = 0;
}

// The table and the panel fit on the screen together, so the cell, its heads and the panel can all be in sight.
function choose(control, withPanel) {
  setTabStop(control);
  control.focus({ preventScroll: true });
  if (withPanel) openPanel(control.parentElement);
  for (const part of [control.parentElement, grid.closest(".beside")]) part.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// `row` counts among all the cases that are shown, so a move may turn the page.
function moveTo(row, column) {
  const wasOpen = !byId("panel").hidden, last = Math.min(row, shown.length - 1);
  if (last >= start + PAGE || (start && last < start)) turnTo(last);
  choose(controlAt(last - start, column), wasOpen && last >= 0);
}

grid.onkeydown = event => {
  const cell = event.target.closest("td, th");
  if (!cell || event.altKey || event.metaKey) return;
  const row = body.contains(cell) ? start + cell.parentElement.sectionRowIndex : start - 1, column = cell.cellIndex;
  const to = {
    ArrowUp: [row - 1, column], ArrowDown: [row + 1, column], ArrowLeft: [row, column - 1], ArrowRight: [row, column + 1],
    PageUp: [Math.max(0, row - PAGE), column], PageDown: [row + PAGE, column],
    Home: [event.ctrlKey ? 0 : row, 1], End: [event.ctrlKey ? shown.length : row, columns.length],
  }[event.key];
  if (!to) return;
  event.preventDefault();
  moveTo(...to);
};

body.onclick = event => {
  const cell = event.target.closest("td");
  if (cell) choose(cell.firstChild, true);
};

// Back and Forward: each entry of the history keeps the controls and the page, and the table is drawn from those.

const CONTROLS = ["find", "show", "within"];

function remember() {
  history.replaceState({ start, ...Object.fromEntries(CONTROLS.map(id => [id, byId(id).value])) }, "");
}

function display(view) {
  for (const id of CONTROLS) byId(id).value = view[id];
  filter(view.start);
}

// Links to an attempt open it, even where the address does not change.

function openEntry(hash) {
  const entry = byId(hash.slice(1));
  if (entry instanceof HTMLDetailsElement) entry.open = true;
}

addEventListener("click", event => {
  openEntry(event.target.closest("a[href^='#']")?.getAttribute("href") ?? "");
  const { show, within } = event.target.dataset;
  if (show) {
    display({ find: "", show, within, start: 0 });
    byId("cases").scrollIntoView();
    byId("show").focus();
  }
});
addEventListener("hashchange", () => openEntry(location.hash));
addEventListener("popstate", event => event.state ? display(event.state) : remember());
addEventListener("keydown", event => event.key === "Escape" && closePanel());
matchMedia("(prefers-color-scheme: dark)").onchange = () => filter(start);
byId("within").append(...columns.filter(column => column.kind !== "base").map(column => new Option(`in ${column.name}`, column.anchor)));
byId("find").oninput = byId("show").onchange = byId("within").onchange = () => filter();
byId("back").onclick = () => turnTo(start - PAGE);
byId("on").onclick = () => turnTo(start + PAGE);
byId("close").onclick = closePanel;
display(history.state ?? { find: "", show: "all", within: "", start: 0 });
openEntry(location.hash);
grid.parentElement.scrollLeft = grid.offsetWidth;  // the newest attempts

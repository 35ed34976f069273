"use strict";
// Helpers that build elements and scroll to them.
const byId = (id) => document.getElementById(id);
const isNarrow = () => matchMedia("(max-width: 850px)").matches;
const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const STATUS_MARKS = { pass: "✓", fail: "✗", error: "!", interrupted: "–", running: "…" };

// Strings become text nodes, so nothing from a run is ever parsed as HTML.
function make(tag, style, ...children) {
  const element = document.createElement(tag);
  if (style) element.className = style;
  for (const child of children.flat()) element.append(child);
  return element;
}

function button(label, action, style = "") {
  const element = make("button", style, label);
  element.onclick = action;
  return element;
}

const badge = (status) => make("span", `badge ${status}`, status);

function fillSelect(select, choices) {
  select.replaceChildren(select.firstElementChild);
  for (const [value, text] of choices) select.append(new Option(text, value));
  select.hidden = !choices.length;
}

// `numeric` says for each column whether it is aligned to the right.
function table(columns, rows, numeric = columns.map((_, index) => index > 0)) {
  const cell = (tag, content, index) => make(tag, numeric[index] ? "number" : "", content);
  const head = make("tr", "", columns.map((title, index) => cell("th", title, index)));
  const body = make("tbody");
  for (const cells of rows) {
    const row = make("tr", "", cells.map((content, index) => cell("td", content, index)));
    // On a narrow screen a row may become a card, in which each cell needs its column's name.
    [...row.children].forEach((each, index) => (each.dataset.column = columns[index]));
    body.append(row);
  }
  return make("table", "", make("thead", "", head), body);
}

const FIRST_ROWS = 6;
const COLUMNS_IN_A_SMALL_CARD = 5;
const rowsShown = new Map(); // by heading, so that a table stays expanded when it is drawn again

// A card with the first rows of a table, so that a long table is quick to draw and to tab past.
function expandableTable({ heading, note, columns, numeric, rows }, cellsOf, first = FIRST_ROWS) {
  const container = make("div", "wide");
  const count = () => rowsShown.get(heading) ?? first;
  const more = button(`Show more (${rows.length} in all)`, () => {
    rowsShown.set(heading, 10 * count());
    draw();
  });
  function draw() {
    container.replaceChildren(table(columns, rows.slice(0, count()).map(cellsOf), numeric));
    more.hidden = rows.length <= count();
  }
  draw();
  const style = columns.length > COLUMNS_IN_A_SMALL_CARD ? "card whole" : "card";
  return make("div", style, make("h3", "", heading), note ? make("p", "dim", note) : [], container, more);
}

// Scrolls only `box`, so that the page stays where the reader has put it.
function revealIn(box, element) {
  const { top, left, right, height } = element.getBoundingClientRect();
  const frame = box.getBoundingClientRect();
  // Headings stick to the top and the left of the box, and cover what is scrolled there.
  const coveredTop = box.querySelector("thead, .titles")?.offsetHeight ?? 0;
  const coveredLeft = box.querySelector("th")?.offsetWidth ?? 0;
  const [below, free] = [top - frame.top - coveredTop, box.clientHeight - coveredTop];
  if (below < 0 || below + Math.min(height, 100) + 24 > free) box.scrollTop += below - free / 3;
  if (left < frame.left + coveredLeft || right > frame.right) box.scrollLeft += right - frame.right + 48;
}

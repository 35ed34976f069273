"use strict";
// The report's data, and helpers that build elements.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const agents = data.points.map((point) => point.agent);
const STATUS_MARKS = { pass: "✓", fail: "✗", error: "!", interrupted: "–" };

// Strings become text nodes, so nothing from a run is ever parsed as HTML.
function make(tag, style, ...children) {
  const element = document.createElement(tag);
  if (style) element.className = style;
  element.append(...children);
  return element;
}

function link(address, ...children) {
  const element = make("a", "", ...children);
  element.href = address;
  return element;
}

function button(label, action) {
  const element = make("button", "", label);
  element.onclick = action;
  return element;
}

const badge = (status) => make("span", `badge ${status}`, status);

// On a narrow screen a row becomes a card, in which each cell needs its column's name.
function table(columns, rows) {
  const head = make("tr", "", ...columns.map((title) => make("th", "", title)));
  const body = make("tbody");
  for (const cells of rows) {
    const row = make("tr", "", ...cells.map((cell) => make("td", "", cell)));
    [...row.children].forEach((cell, index) => (cell.dataset.column = columns[index]));
    body.append(row);
  }
  return make("table", "", make("thead", "", head), body);
}

// A card with the first rows of a table, so that a long table is quick to draw and to tab past.
function expandableTable({ heading, columns, rows }, cellsOf, first) {
  const container = make("div", "wide");
  const more = button("", () => draw(10 * container.querySelector("tbody").rows.length));
  function draw(count) {
    container.replaceChildren(table(columns, rows.slice(0, count).map(cellsOf)));
    more.textContent = `Show more of ${rows.length}`;
    more.hidden = rows.length <= count;
  }
  draw(first);
  return make("div", "card", make("h3", "", heading), container, more);
}

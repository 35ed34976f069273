// The top of the page: the leaderboard, the cost chart, the breakdowns and the findings.
const CHART = { width: 420, height: 240, left: 44, right: 16, top: 12, bottom: 40 };
const COLOURS = 6; // as many as page.css has `agent-N` classes

const colourOf = (agent) => `agent-${agents.indexOf(agent) % COLOURS}`;

function svgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function rateBar({ agent, rate, interval }) {
  const track = make("div", `track ${colourOf(agent)}`);
  if (rate === null) return track;
  const [bar, range] = [make("div", "rate"), make("div", "range")];
  bar.style.width = `${100 * rate}%`;
  range.style.left = `${100 * interval[0]}%`;
  range.style.width = `${100 * (interval[1] - interval[0])}%`;
  track.append(bar, range);
  return track;
}

function leaderboard() {
  const { columns, rows } = data.leaderboard;
  const cellsOf = (row, position) =>
    row.map((cell, index) => {
      const point = data.points[position];
      if (index === 0) return linkToTrials({ agent: point.agent }, make("b", "", cell));
      if (index === 1) return make("div", "", cell, rateBar(point));
      const hasErrors = columns[index] === "Errors" && cell !== "0";
      return hasErrors ? linkToTrials({ agent: point.agent, status: "error" }, cell) : cell;
    });
  const notes = data.notes.map((note) => make("p", "dim", note));
  return make("div", "card standings", table(columns, rows.map(cellsOf)), ...notes);
}

function costChart() {
  const priced = data.points.filter((point) => point.cost !== null && point.rate !== null);
  const highestCost = Math.max(0, ...priced.map((point) => point.cost));
  if (!highestCost) return [];
  const { width, height, left, right, top, bottom } = CHART;
  const x = (cost) => left + 10 + (cost / highestCost / 1.1) * (width - left - right - 10);
  const y = (rate) => top + (1 - rate) * (height - top - bottom);
  const label = (at, anchor, text) => svgElement("text", { ...at, "text-anchor": anchor }, text);
  const chart = svgElement("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Pass rate against cost" });
  for (const rate of [0, 0.25, 0.5, 0.75, 1]) {
    chart.append(svgElement("line", { class: "rule", x1: left, x2: width - right, y1: y(rate), y2: y(rate) }));
    chart.append(label({ x: left - 6, y: y(rate) + 4 }, "end", `${100 * rate}%`));
  }
  for (const cost of [0, highestCost / 2, highestCost]) {
    chart.append(label({ x: x(cost), y: height - 22 }, "middle", `$${Number(cost.toPrecision(2))}`));
  }
  chart.append(label({ x: width / 2, y: height - 4 }, "middle", "cost of a trial"));
  for (const { agent, cost, rate, interval } of priced) {
    const range = svgElement("line", { x1: x(cost), x2: x(cost), y1: y(interval[0]), y2: y(interval[1]) });
    const dot = svgElement("circle", { cx: x(cost), cy: y(rate), r: 8 }, svgElement("title", {}, agent));
    const number = label({ x: x(cost), y: y(rate) + 4 }, "middle", agents.indexOf(agent) + 1);
    chart.append(svgElement("g", { class: colourOf(agent) }, range, dot, number));
  }
  const keys = data.points.map((point, position) =>
    make("span", colourOf(point.agent), make("b", "", position + 1), ` ${point.agent}`, priced.includes(point) ? "" : " (not drawn)"),
  );
  return [make("div", "card", make("h3", "", "Pass rate against cost"), chart, make("p", "legend", ...keys))];
}

function breakdownTable([filter, found]) {
  const cellsOf = (row) => [linkToTrials({ [filter]: row[0] }, row[0]), ...row.slice(1)];
  return expandableTable(found, cellsOf, 6);
}

function drawLeaderboard() {
  const breakdowns = Object.entries(data.breakdowns).filter(([, found]) => found.rows.length);
  byId("best").append(leaderboard(), make("div", "cards", ...costChart(), ...breakdowns.map(breakdownTable)));
}

// A table of failure causes, flaky cases or unsolved cases. Each row links to its trials.
function findingTable([name, found]) {
  const linked = found.columns.findIndex((title) => title === "Cause" || title === "Case");
  const cellsOf = (row, position) =>
    row.map((cell, index) => (index === linked ? linkToTrials({ among: `${name}-${position}` }, cell) : cell));
  return expandableTable(found, cellsOf, 6);
}

function drawFindings() {
  const found = Object.entries(data.findings).filter(([, each]) => each.rows.length);
  byId("why").append(make("div", "cards", ...found.map(findingTable)));
  byId("why").hidden = !found.length;
}

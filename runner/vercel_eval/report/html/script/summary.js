// The top of the page: the headline, the tally, the leaderboard, the metrics and the cost chart.
const CHART = { width: 520, height: 220, left: 52, right: 16, top: 12, bottom: 40 };
const COLOURS = 6; // as many as page.css has `agent-N` classes

const colourOf = (agent) => `agent-${agents.indexOf(agent) % COLOURS}`;

function svgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function barElement({ agent, value, interval }) {
  const track = make("div", `track ${colourOf(agent)}`, make("div", "rate"));
  track.firstChild.style.width = `${100 * value}%`;
  if (!interval) return track;
  const range = track.appendChild(make("div", "range"));
  range.style.left = `${100 * interval[0]}%`;
  range.style.width = `${100 * (interval[1] - interval[0])}%`;
  return track;
}

function cellElement({ text, remarks = [], tone, link, bar }) {
  if (!text) return "";
  const wanted = link && { ...link, metric: link.metric && filterOfMetric(link.metric) };
  const figure = make("span", `figure ${tone ?? ""}`, wanted ? linkToTrials(wanted, text) : text);
  const parts = remarks.flatMap((remark) => [" ", make("span", "", remark)]);
  const words = [figure, ...(parts.length ? [make("small", "", parts)] : [])];
  return bar ? make("div", "gauge", words, barElement(bar)) : words;
}

// A table with a row for each agent. `notes` stand below it.
function agentTable({ heading, columns, numeric, rows }, ...notes) {
  const element = table(columns, rows.map((row) => row.map(cellElement)), numeric);
  if (rows.some((row) => row[1].remarks)) element.rows[0].cells[1].append(" ", make("small", "", "and 95% interval"));
  return make("div", "card standings", make("h3", "", heading), make("div", "wide", element), ...notes);
}

function leaderboard() {
  if (!data.leaderboard.rows.length) return [];
  const explanations = make("ul", "explanations dim", data.explanations.map((words) => make("li", "", words)));
  return [agentTable(data.leaderboard, make("p", "notes", data.notes.join(" ")), explanations)];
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
    chart.append(label({ x: x(cost), y: height - 22 }, "middle", `$${cost.toFixed(data.cost_decimals)}`));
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
  return [make("div", "card", make("h3", "", "Pass rate against cost"), make("div", "chart", chart, make("p", "legend", keys)))];
}

function tally() {
  const counts = data.tally.map((words) => {
    const status = words.split(" ").at(-1);
    if (!Object.hasOwn(STATUS_MARKS, status)) return make("span", "badge skipped", words);
    return linkToTrials({ status }, make("span", `badge ${status}`, words));
  });
  // The count of passes alone would hide that a pass can be flagged.
  const flagged = unwantedMetrics.filter((metric) => metric.is_yes_or_no).flatMap(({ name }) => {
    const trials = data.trials.filter((trial) => flagsOf(trial).includes(name));
    const passed = trials.filter((trial) => trial.status === "pass").length;
    const words = `${name}: ${plural(trials.length, "trial")}${passed ? `, of which ${passed} passed` : ""}`;
    return trials.length ? [linkToTrials({ metric: filterOfMetric(name) }, make("span", "badge flag", words))] : [];
  });
  return [...counts, ...flagged, make("span", "dim", data.total)];
}

function drawSummary() {
  document.title = `${data.title} · vercel-eval`;
  byId("title").append(data.title, badge(data.status));
  byId("title").after(make("span", "runs dim", data.runs.length > 1 ? plural(data.runs.length, "run") : data.runs));
  byId("headline").append(...data.headline.map((words, index) => (index % 2 ? make("b", "", words) : words)));
  byId("tally").append(...tally());
  byId("warnings").append(...data.warnings.map((warning) => make("p", "warning", warning)));
  const measures = data.measures.map((each) => agentTable(each));
  const breakdowns = data.breakdowns.map((each) => expandableTable(each, (row) => row.map(cellElement)));
  const runs = data.runs.length > 1 ? [make("p", "runs dim", data.runs.join(" · "))] : [];
  byId("best").append(...leaderboard(), make("div", "cards halves", measures, breakdowns, costChart()), ...runs);
}

"use strict";
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const MARKS = { pass: "✓", fail: "✗", error: "!", interrupted: "–" };
const PAGE = 200;
let limit = PAGE;
let current = data.trials.find((trial) => trial.status !== "pass") ?? data.trials[0];

// Strings become text nodes, so nothing from a run is ever parsed as HTML.
function make(tag, style, ...children) {
  const element = document.createElement(tag);
  if (style) element.className = style;
  element.append(...children);
  return element;
}
const badge = (status) => make("span", `badge ${status}`, status);

function part(heading, style, lines, empty) {
  const rows = lines.map(([kind, label, text]) => {
    const mark = style === "checks" && MARKS[kind] ? `${MARKS[kind]} ` : "";
    return make("div", kind, make("b", "", mark + label), text && make("pre", "", text));
  });
  return [make("h3", "", heading), rows.length ? make("div", style, ...rows) : make("p", "dim", empty)];
}

function timeline(phases) {
  const total = phases.reduce((sum, phase) => sum + phase.seconds, 0) || 1;
  let start = 0;
  return phases.map(({ name, status, seconds }) => {
    const bar = make("div", "bar");
    bar.style.marginLeft = `${(100 * start) / total}%`;
    bar.style.width = `${(100 * seconds) / total}%`;
    start += seconds;
    const note = `${status === "ok" ? "" : status} ${status === "skipped" ? "" : `${seconds.toFixed(2)}s`}`;
    return make("div", `phase ${status}`, make("span", "", name), make("div", "", bar), make("small", "", note));
  });
}

function showTrial(trial) {
  current = trial;
  const score = trial.score === null ? "no score" : `score ${trial.score}`;
  byId("trial").replaceChildren(
    make("h2", "", `${trial.case} · ${trial.agent}`, badge(trial.status)),
    make("p", "dim", `${trial.id} · ${score} · ${trial.seconds.toFixed(2)}s · run ${trial.run}`),
    ...part("Checks", "checks", trial.checks, "No check ran."),
    make("h3", "", "Phases"),
    ...timeline(trial.phases),
    ...part("Trajectory", "steps", trial.steps, "No trajectory was recorded."),
    ...part("State before and after", "diff", trial.diff, "No state was recorded."),
  );
}

function chip(trial) {
  const button = make("button", `chip ${trial.status}`, MARKS[trial.status]);
  button.title = button.ariaLabel = `${trial.case}, ${trial.agent}, repeat ${trial.repeat}: ${trial.status}`;
  if (trial === current) button.ariaCurrent = "true";
  button.onclick = () => {
    document.querySelector("[aria-current]")?.removeAttribute("aria-current");
    button.ariaCurrent = "true";
    showTrial(trial);
    byId("trial").firstChild.scrollIntoView({ block: "nearest" });
  };
  return button;
}

const agents = [...new Set(data.trials.map((trial) => trial.agent))];
const severalSpecs = new Set(data.trials.map((trial) => trial.spec)).size > 1;
const named = (spec, name) => (severalSpecs ? `${spec} / ${name}` : name);
const cases = new Map();
for (const trial of data.trials) {
  const key = JSON.stringify([trial.spec, trial.case]);
  if (!cases.has(key)) cases.set(key, { name: named(trial.spec, trial.case), trials: [] });
  cases.get(key).trials.push(trial);
}

function showGrid() {
  const word = byId("search").value.toLowerCase();
  const all = !byId("troubled").checked;
  const found = [...cases.values()].filter(
    ({ name, trials }) => name.toLowerCase().includes(word) && (all || trials.some((each) => each.status !== "pass")),
  );
  const heads = agents.map((agent) => {
    const own = data.trials.filter((trial) => trial.agent === agent);
    const passed = own.filter((trial) => trial.status === "pass").length;
    return make("th", "", agent, " ", make("small", "", `${passed}/${own.length}`));
  });
  const rows = found.slice(0, limit).map(({ name, trials }) => {
    const cells = agents.map((agent) => make("td", "", ...trials.filter((each) => each.agent === agent).map(chip)));
    return make("tr", "", make("th", "", name), ...cells);
  });
  const head = make("thead", "", make("tr", "", make("th", "", "Case"), ...heads));
  byId("grid").replaceChildren(head, make("tbody", "", ...rows));
  byId("more").hidden = found.length <= limit;
}

document.title = `${data.title} · vercel-eval`;
const figures = data.figures.map(([name, value, interval]) =>
  make("div", "card", make("span", "dim", name), make("b", "", value), make("small", "", interval && `95%: ${interval}`)),
);
document.querySelector("header").append(
  make("h1", "", data.title, badge(data.status)),
  make("p", "dim", `${data.tally} · ${data.runs.join(" · ")}`),
  ...data.warnings.map((warning) => make("p", "warning", warning)),
  make("div", "figures", ...figures),
);
const rates = data.checks.map(({ spec, name, passed, total }) =>
  make("tr", "", make("th", "", named(spec, name)), make("td", "", `${passed}/${total}`)),
);
byId("rates").append(make("h3", "", "Checks passed"), make("table", "", make("tbody", "", ...rates)));
byId("rates").hidden = !rates.length;
byId("search").oninput = byId("troubled").onchange = showGrid;
byId("more").onclick = () => {
  limit += PAGE;
  showGrid();
};
showGrid();
if (current) showTrial(current);
else byId("trial").append("No trial has finished.");

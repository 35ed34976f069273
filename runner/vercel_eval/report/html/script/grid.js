// The filtered trials as a grid of cases and agents, with a small button (a chip) for each trial.
// Only one chip is in the tab order; the arrow keys move between chips.
const CHIPS_PER_PAGE = 600; // drawing every chip of a large run at once would be slow
const chips = new Map();

function trialChip(trial) {
  const metric = metricChoices.get(view.metric)?.metric;
  const value = metric && valueOf(trial, metric)[1];
  const flags = flagsOf(trial);
  const element = make("button", `chip ${trial.status}`, STATUS_MARKS[trial.status]);
  const words = [`${trial.case}, ${trial.agent}, repeat ${trial.repeat}: ${trial.status}`, ...flags];
  if (metric && !metric.is_yes_or_no) {
    element.append(` ${value}`);
    words.push(`${metric.name} ${value}`);
  }
  element.classList.toggle("flagged", flags.length > 0);
  element.title = words.join(", ");
  element.setAttribute("aria-label", element.title);
  element.tabIndex = -1;
  element.onclick = () => {
    openTrial(trial);
    if (isNarrow()) jumpToTrial();
  };
  chips.set(trial, element);
  return element;
}

function drawGrid() {
  const { trials } = shown;
  chips.clear();
  const presentAgents = new Set(trials.map((trial) => trial.agent));
  const columns = agents.filter((agent) => presentAgents.has(agent));
  const rows = [...groupBy(trials.slice(0, shown.chips), caseKey).values()].map((own) => {
    const cellOf = (agent) => make("td", "", own.filter((trial) => trial.agent === agent).map(trialChip));
    return make("tr", "", make("th", "", make("div", "", withHits(caseName(own[0])))), columns.map(cellOf));
  });
  const head = make("tr", "", ["Case", ...columns].map((title) => make("th", "", title)));
  byId("grid").replaceChildren(make("thead", "", head), make("tbody", "", rows));
  byId("count").textContent = `${trials.length.toLocaleString("en")} of ${plural(data.trials.length, "trial")}`;
  byId("more").hidden = trials.length <= shown.chips;
}

function drawGridLegend() {
  const statuses = Object.keys(STATUS_MARKS).filter((status) => data.trials.some((trial) => trial.status === status));
  const keys = statuses.map((status) => make("span", status, make("b", "", STATUS_MARKS[status]), ` ${status}`));
  const flags = [...new Set(data.trials.flatMap(flagsOf))];
  if (flags.length) keys.push(make("span", "flag", make("b", "", "●"), ` ${flags.join(" or ")}`));
  byId("marks").append(...keys);
}

function highlightInGrid(trial) {
  const hadFocus = byId("grid").contains(document.activeElement);
  for (const marked of byId("grid").querySelectorAll("[tabindex='0']")) {
    marked.removeAttribute("aria-current");
    marked.tabIndex = -1;
  }
  const own = chips.get(trial);
  const stop = own ?? chips.values().next().value;
  if (stop) stop.tabIndex = 0;
  if (!own) return;
  own.setAttribute("aria-current", "true");
  if (hadFocus) own.focus({ preventScroll: true });
  revealIn(byId("cases"), own);
}

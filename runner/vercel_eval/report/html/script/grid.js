// The filtered trials as a grid of cases and agents, with a small button (a chip) for each trial.
// Only one chip is in the tab order; the arrow keys move between chips.
const CHIPS_PER_PAGE = 600; // drawing every chip of a large run at once would be slow
const hasSeveralSpecs = new Set(data.trials.map((trial) => trial.spec)).size > 1;
const caseName = (trial) => (hasSeveralSpecs ? `${trial.spec} / ${trial.case}` : trial.case);
const caseKey = (trial) => JSON.stringify([trial.spec, trial.case]);
const chips = new Map();

// The trials in the order in which the grid shows them.
function inGridOrder(trials) {
  const cases = new Map();
  for (const trial of trials) {
    const key = caseKey(trial);
    if (!cases.has(key)) cases.set(key, []);
    cases.get(key).push(trial);
  }
  const byAgent = (one, other) => agents.indexOf(one.agent) - agents.indexOf(other.agent);
  return [...cases.values()].flatMap((own) => own.sort(byAgent));
}

function trialChip(trial) {
  const element = make("button", `chip ${trial.status}`, STATUS_MARKS[trial.status]);
  element.title = `${trial.case}, ${trial.agent}, repeat ${trial.repeat}: ${trial.status}`;
  element.setAttribute("aria-label", element.title);
  element.tabIndex = -1;
  element.onclick = () => {
    navigate({ trial: trial.key, beside: "" });
    if (matchMedia("(max-width: 850px)").matches) jumpTo("trial");
  };
  chips.set(trial, element);
  return element;
}

function drawGrid(trials, count) {
  chips.clear();
  const presentAgents = new Set(trials.map((trial) => trial.agent));
  const columns = agents.filter((agent) => presentAgents.has(agent));
  const body = make("tbody");
  let lastCase;
  for (const trial of trials.slice(0, count)) {
    if (caseKey(trial) !== lastCase) {
      body.append(make("tr", "", make("th", "", caseName(trial)), ...columns.map(() => make("td"))));
      lastCase = caseKey(trial);
    }
    body.lastChild.children[1 + columns.indexOf(trial.agent)].append(trialChip(trial));
  }
  const head = make("tr", "", ...["Case", ...columns].map((title) => make("th", "", title)));
  byId("grid").replaceChildren(make("thead", "", head), body);
  byId("count").textContent = `${trials.length} of ${data.trials.length} trials`;
  byId("more").hidden = trials.length <= count;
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
  // Only the grid's own box scrolls, or the page would jump away from what is being read.
  const box = byId("grid").parentElement;
  const below = own.getBoundingClientRect().top - box.getBoundingClientRect().top;
  if (below < 40 || below > box.clientHeight - 40) box.scrollTop += below - box.clientHeight / 2;
}

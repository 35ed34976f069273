// Draws the view that the address describes. Keys and controls only change the view.
const shown = { search: NO_SEARCH, trials: [], chips: CHIPS_PER_PAGE, trial: undefined };
const lastDrawn = {};

// Whether the filters `names` have changed since `part` of the page last asked.
function hasChanged(part, names) {
  const before = lastDrawn[part];
  lastDrawn[part] = addressOf(partOfView(names));
  return before !== lastDrawn[part];
}

// A trial that the reader chose stays open under any filter. One that the page chose stays while it matches.
function trialToShow(earlierKey) {
  if (view.trial) return trialsByKey.get(view.trial);
  const earlier = trialsByKey.get(earlierKey);
  return shown.trials.includes(earlier) ? earlier : (shown.trials.find(endedWithoutPassing) ?? shown.trials[0]);
}

// `earlier` has the key of the trial that was open, and after Back the number of chips too.
function drawView(earlier) {
  if (hasChanged("search", ["search"])) shown.search = searchFor(view.search ?? "");
  if (hasChanged("findings", SCOPE)) drawFindings();
  const isNewGrid = hasChanged("grid", FILTER_NAMES);
  if (isNewGrid) shown.trials = filtered(orderedTrials).filter(shown.search.matches);
  const { trial: drawnTrial, chips: drawnChips } = shown;
  shown.trial = trialToShow(earlier.trial);
  // The grid grows to reach a newly opened trial. Doing so for every key of a search would be slow.
  const pagesToTrial = shown.trial === drawnTrial ? 0 : Math.floor(shown.trials.indexOf(shown.trial) / CHIPS_PER_PAGE) + 1;
  shown.chips = Math.max(earlier.chips ?? (isNewGrid ? CHIPS_PER_PAGE : drawnChips), pagesToTrial * CHIPS_PER_PAGE);
  if (isNewGrid || shown.chips !== drawnChips) drawGrid();
  drawFilters();
  drawDetail();
  highlightInGrid(shown.trial);
}

// The filtered trials after the open trial if `by` is 1, or before it if `by` is -1, the nearest first.
function trialsInDirection(by) {
  const position = shown.trial?.position ?? -1;
  const trials = shown.trials.filter((trial) => Math.sign(trial.position - position) === by);
  return by > 0 ? trials : trials.reverse();
}

const neighbour = (by) => trialsInDirection(by)[0];

function inNeighbouringCase(by) {
  const first = trialsInDirection(by).find((each) => !shown.trial || caseKey(each) !== caseKey(shown.trial));
  const own = first ? shown.trials.filter((each) => caseKey(each) === caseKey(first)) : [];
  return own.find((each) => each.agent === shown.trial?.agent) ?? first;
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const stepTo = (find, by) => () => {
    openTrial(find(by), { inPlace: event.repeat });
    if (sectionInView().id !== "trials") jumpToTrial();
  };
  const focusSearch = () => {
    byId("trials").scrollIntoView();
    byId("search").focus();
  };
  const anywhere = { j: stepTo(neighbour, 1), k: stepTo(neighbour, -1), "/": focusSearch };
  const inGrid = {
    ArrowRight: stepTo(neighbour, 1),
    ArrowLeft: stepTo(neighbour, -1),
    ArrowDown: stepTo(inNeighbouringCase, 1),
    ArrowUp: stepTo(inNeighbouringCase, -1),
  };
  const action = anywhere[event.key] ?? (event.target.matches(".chip") && inGrid[event.key]);
  if (!action) return;
  event.preventDefault();
  action();
}

byId("beside").onchange = ({ target }) => readBeside(target.value);
byId("unpair").onclick = () => readBeside("");
byId("previous").onclick = () => openTrial(neighbour(-1));
byId("next").onclick = () => openTrial(neighbour(1));
byId("next-hit").onclick = openNextHit;
byId("to-why").onclick = () => jumpTo("why");
byId("to-trials").onclick = () => jumpTo("trials");
byId("first-error").hidden = !data.trials.some((trial) => trial.status === "error");
byId("first-error").onclick = () => {
  navigateTo({ status: "error" }, { isFresh: true });
  jumpToTrial();
};
byId("more").onclick = () => {
  const { scrollTop } = byId("cases");
  drawView({ trial: shown.trial?.key, chips: shown.chips + CHIPS_PER_PAGE });
  byId("cases").scrollTop = scrollTop;
};
addEventListener("keydown", onKey);

byId("browser").classList.toggle("many-agents", agents.length > 4);
restoreFolds();
setUpFilters();
drawSummary();
drawGridLegend();
followHistory();

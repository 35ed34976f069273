// Draws the view that the address describes. Keys and controls only change the address.
const shown = { filters: undefined, trials: [], count: CHIPS_PER_PAGE, trial: undefined };

function drawView() {
  const view = readAddress();
  const filters = JSON.stringify([...FILTERS, "among"].map((name) => view[name]));
  const isNew = filters !== shown.filters;
  if (isNew) {
    Object.assign(shown, { filters, trials: inGridOrder(filteredTrials(view)), count: CHIPS_PER_PAGE });
    drawFilters(view);
  }
  const firstNotPassing = shown.trials.find((trial) => trial.status !== "pass");
  shown.trial = trialsByKey.get(view.trial) ?? firstNotPassing ?? shown.trials[0];
  const isPastLastChip = view.trial && shown.trials.indexOf(shown.trial) >= shown.count;
  if (isPastLastChip) shown.count = shown.trials.indexOf(shown.trial) + CHIPS_PER_PAGE;
  if (isNew || isPastLastChip) drawGrid(shown.trials, shown.count);
  highlightInGrid(shown.trial);
  drawTrial(shown.trial, trialsByKey.get(view.beside));
}

function drawFilters(view) {
  for (const name of FILTERS) {
    // The address lags behind quick typing, and must not overwrite newer text in the field.
    const isTyping = name === "search" && pendingSearches.includes(view.search ?? "");
    if (!isTyping) byId(name).value = view[name] ?? "";
  }
  pendingSearches = pendingSearches.slice(pendingSearches.indexOf(view.search ?? "") + 1 || pendingSearches.length);
  byId("among").textContent = selectedFinding(view)?.words ?? "";
  byId("clear").hidden = ![...FILTERS, "among"].some((name) => view[name]);
}

function stepTrial(by) {
  const next = shown.trials[shown.trials.indexOf(shown.trial) + by];
  if (next) navigate({ trial: next.key, beside: "" });
}

function stepCase(by) {
  const { trials, trial } = shown;
  const position = trials.indexOf(trial);
  const onward = by > 0 ? trials.slice(position) : trials.slice(0, position).reverse();
  const first = onward.find((each) => caseKey(each) !== caseKey(trial));
  const own = first ? trials.filter((each) => caseKey(each) === caseKey(first)) : [];
  const next = own.find((each) => each.agent === trial.agent) ?? first;
  if (next) navigate({ trial: next.key, beside: "" });
}

function openFirstError() {
  location.hash = addressOf({ status: "error" });
  jumpTo("trial");
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const anywhere = { j: () => stepTrial(1), k: () => stepTrial(-1), "/": () => byId("search").focus() };
  const inGrid = {
    ArrowRight: () => stepTrial(1),
    ArrowLeft: () => stepTrial(-1),
    ArrowDown: () => stepCase(1),
    ArrowUp: () => stepCase(-1),
  };
  const action = anywhere[event.key] ?? (event.target.matches(".chip") && inGrid[event.key]);
  if (!action) return;
  event.preventDefault();
  action();
}

let pendingSearches = []; // texts that were typed, and that the address has not caught up with
byId("search").oninput = ({ target }) => {
  pendingSearches.push(target.value);
  navigateInPlace({ search: target.value, trial: "", beside: "" });
};
for (const name of FILTERS.slice(1)) {
  byId(name).onchange = ({ target }) => navigate({ [name]: target.value, trial: "", beside: "" });
}
byId("beside").onchange = ({ target }) => navigate({ trial: shown.trial.key, beside: target.value });
byId("clear").onclick = () => (location.hash = addressOf({ trial: shown.trial?.key }));
byId("previous").onclick = () => stepTrial(-1);
byId("next").onclick = () => stepTrial(1);
byId("first-error").onclick = openFirstError;
byId("to-trials").onclick = () => jumpTo("trials");
byId("more").onclick = () => {
  shown.count += CHIPS_PER_PAGE;
  drawGrid(shown.trials, shown.count);
  highlightInGrid(shown.trial);
};
addEventListener("hashchange", drawView);
addEventListener("keydown", onKey);

const choices = (names) => [...new Set(names)].map((name) => [name, name]);
fillSelect(byId("agent"), choices(agents.length > 1 ? agents : []));
fillSelect(byId("spec"), choices(hasSeveralSpecs ? data.trials.map((trial) => trial.spec) : []));
fillSelect(byId("tag"), choices(data.trials.flatMap((trial) => trial.tags).sort()));
document.title = `${data.title} · vercel-eval`;
byId("title").append(data.title, badge(data.status));
byId("warnings").append(...data.warnings.map((warning) => make("p", "warning", warning)));
byId("about").append(data.about.join(" · "));
byId("first-error").hidden = !data.trials.some((trial) => trial.status === "error");
drawLeaderboard();
drawFindings();
drawView();

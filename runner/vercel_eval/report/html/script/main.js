// Draws what the address says, and turns keys and controls into addresses.
const shown = { filters: undefined, trials: [], count: CHIPS_AT_FIRST, trial: undefined };

function drawView() {
  const view = readAddress();
  const filters = JSON.stringify([...FILTERS, "among"].map((name) => view[name]));
  const isNew = filters !== shown.filters;
  if (isNew) {
    Object.assign(shown, { filters, trials: inGridOrder(trialsIn(view)), count: CHIPS_AT_FIRST });
    drawFilters(view);
  }
  const firstTroubled = shown.trials.find((trial) => trial.status !== "pass");
  shown.trial = trialsByKey.get(view.trial) ?? firstTroubled ?? shown.trials[0];
  const isBeyond = view.trial && shown.trials.indexOf(shown.trial) >= shown.count;
  if (isBeyond) shown.count = shown.trials.indexOf(shown.trial) + CHIPS_AT_FIRST;
  if (isNew || isBeyond) drawGrid(shown.trials, shown.count);
  markInGrid(shown.trial);
  drawTrial(shown.trial, trialsByKey.get(view.beside));
}

function drawFilters(view) {
  for (const name of FILTERS) {
    // The address lags behind quick typing, and must not take keys back.
    const isTyping = name === "search" && typed.includes(view.search ?? "");
    if (!isTyping) byId(name).value = view[name] ?? "";
  }
  typed = typed.slice(typed.indexOf(view.search ?? "") + 1 || typed.length);
  byId("among").textContent = findingOf(view)?.words ?? "";
  byId("clear").hidden = ![...FILTERS, "among"].some((name) => view[name]);
}

function step(by) {
  const next = shown.trials[shown.trials.indexOf(shown.trial) + by];
  if (next) go({ trial: next.key, beside: "" });
}

function stepCase(by) {
  const { trials, trial } = shown;
  const place = trials.indexOf(trial);
  const onward = by > 0 ? trials.slice(place) : trials.slice(0, place).reverse();
  const first = onward.find((each) => caseKey(each) !== caseKey(trial));
  const own = first ? trials.filter((each) => caseKey(each) === caseKey(first)) : [];
  const next = own.find((each) => each.agent === trial.agent) ?? first;
  if (next) go({ trial: next.key, beside: "" });
}

function openFirstError() {
  location.hash = addressOf({ status: "error" });
  jumpTo("trial");
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const anywhere = { j: () => step(1), k: () => step(-1), "/": () => byId("search").focus() };
  const inGrid = {
    ArrowRight: () => step(1),
    ArrowLeft: () => step(-1),
    ArrowDown: () => stepCase(1),
    ArrowUp: () => stepCase(-1),
  };
  const action = anywhere[event.key] ?? (event.target.matches(".chip") && inGrid[event.key]);
  if (!action) return;
  event.preventDefault();
  action();
}

let typed = [];
byId("search").oninput = ({ target }) => {
  typed.push(target.value);
  goInPlace({ search: target.value, trial: "", beside: "" });
};
for (const name of FILTERS.slice(1)) {
  byId(name).onchange = ({ target }) => go({ [name]: target.value, trial: "", beside: "" });
}
byId("beside").onchange = ({ target }) => go({ trial: shown.trial.key, beside: target.value });
byId("clear").onclick = () => (location.hash = addressOf({ trial: shown.trial?.key }));
byId("previous").onclick = () => step(-1);
byId("next").onclick = () => step(1);
byId("first-error").onclick = openFirstError;
byId("to-trials").onclick = () => jumpTo("trials");
byId("more").onclick = () => {
  shown.count += CHIPS_AT_FIRST;
  drawGrid(shown.trials, shown.count);
  markInGrid(shown.trial);
};
addEventListener("hashchange", drawView);
addEventListener("keydown", onKey);

const choices = (names) => [...new Set(names)].map((name) => [name, name]);
fillChoice(byId("agent"), choices(agents.length > 1 ? agents : []));
fillChoice(byId("spec"), choices(hasSeveralSpecs ? data.trials.map((trial) => trial.spec) : []));
fillChoice(byId("tag"), choices(data.trials.flatMap((trial) => trial.tags).sort()));
document.title = `${data.title} · vercel-eval`;
byId("title").append(data.title, badge(data.status));
byId("warnings").append(...data.warnings.map((warning) => make("p", "warning", warning)));
byId("about").append(data.about.join(" · "));
byId("first-error").hidden = !data.trials.some((trial) => trial.status === "error");
drawBoard();
drawFindings();
drawView();

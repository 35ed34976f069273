// The filters and the open trial are kept in the URL's fragment, so that Reload, Back and a copied link work.
const FILTERS = ["search", "agent", "status", "spec", "tag"];

const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function addressOf(view) {
  const set = Object.entries(view).filter(([, value]) => value !== "" && value !== undefined);
  return `#${new URLSearchParams(set)}`;
}

function navigate(changes) {
  location.hash = addressOf({ ...readAddress(), ...changes });
}

// Adds no history entry, or typing would add one for every key.
function navigateInPlace(changes) {
  location.replace(addressOf({ ...readAddress(), ...changes }));
}

// A link that replaces all filters with `view`, and scrolls down to the trials.
function linkToTrials(view, ...children) {
  const element = link(addressOf(view), ...children);
  element.addEventListener("click", () => jumpTo("trials"));
  return element;
}

function jumpTo(id) {
  byId(id).scrollIntoView();
  byId(id).focus({ preventScroll: true });
}

// Links name a trial by its id, which outlasts a new report. If two runs share an id, the run is added.
const trialsByKey = new Map();
for (const trial of data.trials) {
  trial.key = trialsByKey.has(trial.id) ? `${trial.run}/${trial.id}` : trial.id;
  trialsByKey.set(trial.key, trial);
}

// The row of a findings table that the address names under `among`, such as `flaky-2`.
function selectedFinding(view) {
  const [name, row] = (view.among ?? "").split("-");
  const found = Object.hasOwn(data.findings, name) ? data.findings[name] : undefined;
  if (!/^\d+$/.test(row) || !found?.rows[row]) return undefined;
  return { words: `${found.heading}: ${found.rows[row].join(" · ")}`, indexes: found.trials[row] };
}

const lowerPrompts = data.prompts.map((prompt) => prompt.toLowerCase());

function containsWord(trial, word) {
  if (trial.text === undefined) {
    const lines = [...trial.values, ...trial.checks, ...trial.steps, ...trial.diff];
    const texts = lines.flatMap(([, label, text]) => [label, text]);
    trial.text = [trial.spec, trial.case, trial.agent, trial.id, ...trial.tags, ...texts].join("\n").toLowerCase();
  }
  return trial.text.includes(word) || lowerPrompts[trial.prompt].includes(word);
}

function filteredTrials(view) {
  const words = (view.search ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const among = selectedFinding(view)?.indexes.map((position) => data.trials[position]) ?? data.trials;
  const hasStatus = ({ status }) => (view.status === "troubled" ? status !== "pass" : status === view.status);
  return among.filter(
    (trial) =>
      (!view.agent || trial.agent === view.agent) &&
      (!view.status || hasStatus(trial)) &&
      (!view.spec || trial.spec === view.spec) &&
      (!view.tag || trial.tags.includes(view.tag)) &&
      words.every((word) => containsWord(trial, word)),
  );
}

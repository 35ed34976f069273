// The filters and the open trial live in the address, so that Reload, Back and a copied link work.
const FILTERS = ["search", "agent", "status", "spec", "tag"];

const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function addressOf(view) {
  const set = Object.entries(view).filter(([, value]) => value !== "" && value !== undefined);
  return `#${new URLSearchParams(set)}`;
}

function go(changes) {
  location.hash = addressOf({ ...readAddress(), ...changes });
}

// Typing would otherwise leave a step for Back at every key.
function goInPlace(changes) {
  location.replace(addressOf({ ...readAddress(), ...changes }));
}

// A link from the summary, which replaces all filters and leads down to the trials.
function linkToTrials(view, ...children) {
  const element = link(addressOf(view), ...children);
  element.addEventListener("click", () => jumpTo("trials"));
  return element;
}

function jumpTo(id) {
  byId(id).scrollIntoView();
  byId(id).focus({ preventScroll: true });
}

// An id says which trial is meant even after the report is written again. Two runs may share one.
const trialsByKey = new Map();
for (const trial of data.trials) {
  trial.key = trialsByKey.has(trial.id) ? `${trial.run}/${trial.id}` : trial.id;
  trialsByKey.set(trial.key, trial);
}

function findingOf(view) {
  const [name, row] = (view.among ?? "").split("-");
  const found = Object.hasOwn(data.findings, name) ? data.findings[name] : undefined;
  if (!/^\d+$/.test(row) || !found?.rows[row]) return undefined;
  return { words: `${found.heading}: ${found.rows[row].join(" · ")}`, places: found.trials[row] };
}

const lowerPrompts = data.prompts.map((prompt) => prompt.toLowerCase());

function holds(trial, word) {
  if (trial.text === undefined) {
    const lines = [...trial.values, ...trial.checks, ...trial.steps, ...trial.diff];
    const texts = lines.flatMap(([, label, text]) => [label, text]);
    trial.text = [trial.spec, trial.case, trial.agent, trial.id, ...trial.tags, ...texts].join("\n").toLowerCase();
  }
  return trial.text.includes(word) || lowerPrompts[trial.prompt].includes(word);
}

function trialsIn(view) {
  const words = (view.search ?? "").toLowerCase().split(/\s+/).filter(Boolean);
  const among = findingOf(view)?.places.map((place) => data.trials[place]) ?? data.trials;
  const hasStatus = ({ status }) => (view.status === "troubled" ? status !== "pass" : status === view.status);
  return among.filter(
    (trial) =>
      (!view.agent || trial.agent === view.agent) &&
      (!view.status || hasStatus(trial)) &&
      (!view.spec || trial.spec === view.spec) &&
      (!view.tag || trial.tags.includes(view.tag)) &&
      words.every((word) => holds(trial, word)),
  );
}

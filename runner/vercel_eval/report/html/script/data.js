// The report's data, with the keys and the order that the rest of the script relies on.
const data = JSON.parse(byId("data").textContent);
const agents = [...new Set([...data.points, ...data.trials].map((each) => each.agent))];
const specs = [...new Set(data.trials.map((trial) => trial.spec))];
const tags = [...new Set(data.trials.flatMap((trial) => trial.tags))].sort();

const caseName = (trial) => (specs.length > 1 ? `${trial.spec} / ${trial.case}` : trial.case);
const caseKey = (trial) => JSON.stringify([trial.spec, trial.case]);
const trialsAt = (indexes) => indexes.map((index) => data.trials[index]);
const endedWithoutPassing = (trial) => trial.status !== "pass" && trial.status !== "running";

// A text that many trials share is stored once, and a line has its index instead.
const textOf = (text) => (typeof text === "number" ? data.texts[text] : text);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// Links name a trial by its id, which outlasts a new report. If two runs share an id, the run is added.
const trialsByKey = new Map();
for (const trial of data.trials) {
  trial.key = trialsByKey.has(trial.id) ? `${trial.run}/${trial.id}` : trial.id;
  trialsByKey.set(`${trial.run}/${trial.id}`, trial).set(trial.key, trial);
}

// The order is settled once, over all trials, so that no filter can change it.
const trialsByCase = groupBy(data.trials, caseKey);
for (const own of trialsByCase.values()) {
  own.sort((one, other) => agents.indexOf(one.agent) - agents.indexOf(other.agent) || one.repeat - other.repeat);
}
const orderedTrials = [...trialsByCase.values()].flat();
orderedTrials.forEach((trial, position) => (trial.position = position));

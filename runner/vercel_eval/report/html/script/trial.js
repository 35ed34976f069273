// One trial's detail, as parts that can also stand beside those of another trial.
function linesPart(heading, style, lines, place, empty) {
  if (!lines.length && !empty) return [];
  const rows = lines.map((line, index) => lineElement(line, `${place} ${heading} ${index}`));
  return [make("h3", "", heading), rows.length ? make("div", style, rows) : make("p", "dim", empty)];
}

function patchPart(patch, place) {
  if (!patch) return [];
  const rows = patch.lines.map(([kind, text]) => make("pre", kind, withHits(text)));
  const element = make("details", "patch", make("summary", "", patch.heading), make("div", "diff", rows));
  element.open = Boolean(element.querySelector("mark")) || folds.get(place) === false;
  element.firstChild.onclick = () => folds.set(place, element.open);
  return [element];
}

function phasesPart(phases) {
  if (!phases.length) return [];
  const total = phases.reduce((sum, phase) => sum + phase.seconds, 0) || 1;
  let start = 0;
  const rows = phases.map(({ name, status, seconds }) => {
    const bar = make("div", "bar");
    bar.style.marginLeft = `${(100 * start) / total}%`;
    bar.style.width = `${(100 * seconds) / total}%`;
    start += seconds;
    const note = `${status === "ok" ? "" : status} ${status === "skipped" ? "" : `${seconds.toFixed(2)}s`}`;
    return make("div", `phase ${status}`, make("span", "", name), make("div", "", bar), make("small", "", note));
  });
  return [make("h3", "", "Phases"), ...rows];
}

function titlePart(trial) {
  const flags = flagsOf(trial).map((name) => make("span", "badge flag", name));
  const repeat = make("span", "dim", ` #${trial.repeat}`);
  return [make("h2", "", withHits(`${caseName(trial)} · ${trial.agent}`), repeat, badge(trial.status), flags)];
}

// The parts between the title and the trajectory.
function outcomeParts(trial, place) {
  const facts = [trial.id, ...trial.tags, ...trial.facts].join(" · ");
  return [
    [make("p", "verdict", trial.verdict), make("p", "dim facts", withHits(facts))],
    linesPart("Checks", "checks", trial.checks, place, trial.status === "running" ? "" : "No check ran."),
    linesPart("Metrics", "checks", trial.measures, place),
    linesPart("The case's values", "steps", trial.values, place),
    linesPart("State changes", "diff", trial.diff, place),
    patchPart(trial.patch, `${place} patch`),
  ];
}

const withoutSteps = (trial) => (trial.status === "running" ? "No step yet." : "The agent never started.");

function trialArticle(trial) {
  const trajectory = linesPart("Trajectory", "steps", trial.steps, trial.key, withoutSteps(trial));
  return make("article", "", titlePart(trial), ...outcomeParts(trial, trial.key), trajectory, phasesPart(trial.phases));
}

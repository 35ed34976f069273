// One trial, or two trials of one case side by side.
function detailSection(heading, style, lines, empty) {
  if (!lines.length && !empty) return [];
  const rows = lines.map(([kind, label, text]) => {
    const mark = style === "checks" && STATUS_MARKS[kind] ? `${STATUS_MARKS[kind]} ` : "";
    return make("div", kind, make("b", "", mark + label), text && make("pre", "", text));
  });
  return [make("h3", "", heading), rows.length ? make("div", style, ...rows) : make("p", "dim", empty)];
}

function foldedPatch(patch) {
  if (!patch) return [];
  const rows = patch.lines.map(([kind, text]) => make("pre", kind, text));
  return [make("details", "patch", make("summary", "", patch.heading), make("div", "diff", ...rows))];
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

function trialArticle(trial) {
  const score = trial.score === null ? "no score" : `score ${trial.score}`;
  return make(
    "article",
    "",
    make("h2", "", `${trial.case} · ${trial.agent}`, badge(trial.status)),
    make("p", "dim", [trial.id, score, `${trial.seconds.toFixed(2)}s`, `run ${trial.run}`, ...trial.usage].join(" · ")),
    make("p", "verdict", trial.verdict),
    ...detailSection("Checks", "checks", trial.checks, "No check ran."),
    ...detailSection("The case's values", "steps", trial.values),
    ...detailSection("State changes", "diff", trial.diff),
    ...foldedPatch(trial.patch),
    ...detailSection("Trajectory", "steps", trial.steps, "The agent never started."),
    make("h3", "", "Phases"),
    ...timeline(trial.phases),
  );
}

function fillSelect(select, choices) {
  select.replaceChildren(select.firstElementChild);
  for (const [value, text] of choices) select.append(new Option(text, value));
  select.hidden = !choices.length;
}

function drawTrial(trial, other) {
  const isAlternative = (each) => each !== trial && each.spec === trial.spec && each.case === trial.case;
  const alternatives = trial ? data.trials.filter(isAlternative) : [];
  fillSelect(byId("beside"), alternatives.map((each) => [each.key, `${each.agent} #${each.repeat}: ${each.status}`]));
  const shown = [trial, alternatives.includes(other) && other].filter(Boolean);
  byId("beside").value = shown[1]?.key ?? "";
  byId("browser").classList.toggle("paired", shown.length > 1);
  byId("detail").replaceChildren(...shown.map(trialArticle));
  if (!trial) byId("detail").append(data.trials.length ? "No trial matches." : "No trial has finished.");
}

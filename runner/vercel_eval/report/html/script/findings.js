// "What broke": errors, failed checks, flaky cases and cases that no agent passes. Each table has a
// column for each agent, and counts only the trials of the chosen agent, spec and tag.
const FIRST_ERRORS = 20;

const inScope = (indexes) => filtered(trialsAt(indexes), SCOPE);
const scopedLink = (wanted, text) => linkToTrials({ ...partOfView(SCOPE), ...wanted }, text);
const passedOf = (trials) => `${trials.filter((trial) => trial.status === "pass").length}/${trials.length}`;

// Each of `rows` has a `name`, its `trials`, and the `filter` that finds them.
function findingCard({ heading, note, column, rows, figureOf, first }) {
  const kept = rows.filter((row) => row.trials.length);
  if (!kept.length) return [];
  const present = new Set(kept.flatMap((row) => row.trials.map((trial) => trial.agent)));
  const columns = agents.filter((agent) => present.has(agent));
  const cellsOf = ({ name, trials, filter }) => {
    const byAgent = groupBy(trials, (trial) => trial.agent);
    const cellOf = (agent) => (byAgent.has(agent) ? scopedLink({ ...filter, agent }, figureOf(byAgent.get(agent))) : "");
    return [scopedLink(filter, name), ...columns.map(cellOf)];
  };
  return [expandableTable({ heading, note, columns: [column, ...columns], rows: kept }, cellsOf, first)];
}

function causeRows(areErrors) {
  const causes = data.causes.filter((cause) => cause.is_error === areErrors);
  const rows = causes.map(({ what, trials }) => ({ name: what, trials: inScope(trials), filter: { cause: what } }));
  return rows.sort((one, other) => other.trials.length - one.trials.length);
}

function caseRows(outcomes) {
  return [...groupBy(inScope(outcomes), caseKey).values()].map((trials) => {
    const filter = { case: trials[0].case, ...(specs.length > 1 && { spec: trials[0].spec }) };
    return { name: caseName(trials[0]), trials, filter };
  });
}

function drawFindings() {
  const counted = { column: "Cause", figureOf: (trials) => String(trials.length) };
  const cases = { column: "Case", figureOf: passedOf };
  const errors = findingCard({
    ...counted,
    heading: "Errors",
    note: "The eval broke, so these trials say nothing about the agent.",
    rows: causeRows(true),
    first: FIRST_ERRORS,
  });
  const cards = [
    ...findingCard({ ...counted, heading: "Why trials failed", note: "Failed trials, by cause.", rows: causeRows(false) }),
    ...findingCard({ ...cases, heading: "Flaky cases", note: "The agent passed only some repeats. A cell is blank if its repeats agree.", rows: caseRows(data.flaky) }),
    ...findingCard({ ...cases, heading: "Cases that no agent passes", note: "The mistake may be in the eval.", rows: caseRows(data.unsolved) }),
  ];
  const nothing = errors.length + cards.length ? [] : [make("p", "card dim", "Nothing broke in these trials.")];
  byId("findings").replaceChildren(...errors, make("div", "cards", cards), ...nothing);
  const scope = SCOPE.filter((name) => view[name]).map((name) => `${name} ${view[name]}`);
  byId("scope").textContent = scope.length ? `Only ${scope.join(", ")}` : "";
  byId("why").hidden = byId("to-why").hidden = !data.causes.length && !data.flaky.length && !data.unsolved.length;
}

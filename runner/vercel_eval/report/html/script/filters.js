// The filters: which trials each lets through, and their controls.
const causesByText = new Map(data.causes.map((cause) => [cause.what, new Set(trialsAt(cause.trials))]));
const STATUSES = ["troubled", ...Object.keys(STATUS_MARKS)];

// `known` has the values that the report could match. A filter without a select shows as a button.
const FILTERS = {
  agent: { known: agents, test: (trial, name) => trial.agent === name },
  spec: { known: specs, test: (trial, name) => trial.spec === name },
  tag: { known: tags, test: (trial, name) => trial.tags.includes(name) },
  status: { known: STATUSES, test: (trial, name) => (name === "troubled" ? endedWithoutPassing(trial) : trial.status === name) },
  metric: { known: [...metricChoices.keys()], test: (trial, name) => metricChoices.get(name)?.test(trial) },
  case: { known: data.trials.map((trial) => trial.case), test: (trial, name) => trial.case === name },
  cause: { known: [...causesByText.keys()], test: (trial, what) => causesByText.get(what)?.has(trial) },
};
const FILTER_NAMES = ["search", ...Object.keys(FILTERS)];
const SCOPE = ["agent", "spec", "tag"]; // the filters that "What broke" follows
const filterSelects = [...document.querySelectorAll("select[name]")];

const partOfView = (names) => Object.fromEntries(names.map((name) => [name, view[name]]));

function filtered(trials, names = Object.keys(FILTERS)) {
  const active = names.filter((name) => view[name]);
  return trials.filter((trial) => active.every((name) => FILTERS[name].test(trial, view[name])));
}

// What the address asks for and the report does not have.
function unknownFilters() {
  const unknown = Object.keys(FILTERS).filter((name) => view[name] && !FILTERS[name].known.includes(view[name]));
  return unknown.map((name) => `This report has no ${name} “${view[name]}”.`);
}

function removableFilter(name) {
  const element = button([make("span", "", `${name}: ${view[name]}`), "✕"], () => navigate({ [name]: "" }), "pill");
  element.setAttribute("aria-label", `Remove the filter ${name}: ${view[name]}`);
  return element;
}

function drawFilters() {
  if (byId("search").value !== (view.search ?? "")) byId("search").value = view.search ?? "";
  for (const select of filterSelects) select.value = view[select.name] ?? "";
  const isInSelect = (name) => byId(name)?.value === view[name];
  const others = Object.keys(FILTERS).filter((name) => view[name] && !isInSelect(name));
  byId("pills").replaceChildren(...others.map(removableFilter));
  byId("clear").disabled = !FILTER_NAMES.some((name) => view[name]);
  byId("reading").textContent = [...unknownFilters(), shown.search.note].join(" ").trim();
}

function setUpFilters() {
  const several = (names) => (names.length > 1 ? names : []);
  const present = STATUSES.filter((status) => data.trials.some((trial) => FILTERS.status.test(trial, status)));
  const values = { agent: several(agents), spec: several(specs), tag: tags, status: present, metric: FILTERS.metric.known };
  for (const select of filterSelects) {
    const textFor = (value) => (select.name === "status" && value === "troubled" ? "not passing" : value);
    fillSelect(select, values[select.name].map((value) => [value, textFor(value)]));
    select.onchange = () => navigate({ [select.name]: select.value }, { from: select });
  }
  // One search is one entry of the history, however many keys it takes.
  let typedAddress;
  byId("search").oninput = ({ target }) => {
    navigate({ search: target.value }, { inPlace: typedAddress === addressOf(view) && Boolean(view.search) });
    typedAddress = addressOf(view);
  };
  byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && openNextHit());
  byId("clear").onclick = () => navigateTo(partOfView(["trial", "beside"]));
}

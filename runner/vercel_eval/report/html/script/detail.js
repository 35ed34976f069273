// The pane with the open trial: its content, its notice about a bad link, and moving between search hits.
const attemptsBeside = (trial) => (trial ? trialsByCase.get(caseKey(trial)).filter((each) => each !== trial) : []);
const hitsInDetail = () => [...byId("detail").querySelectorAll("mark")];

function openTrial(trial, options) {
  if (trial) navigate({ trial: trial.key, beside: "" }, options);
}

function noticeAbout(trial, other) {
  const offer = shown.trials.length ? [button("Open the first trial in the grid", () => openTrial(shown.trials[0]))] : [];
  if (view.trial && !trial) return [`This report has no trial “${view.trial}”. `, ...offer];
  if (!trial) return [data.trials.length ? "No trial matches." : "No trial has finished."];
  if (view.beside && !other) return [`This case has no other trial “${view.beside}” to read beside this one.`];
  return shown.trials.includes(trial) ? [] : ["This trial stays open, but the filters leave it out. ", ...offer];
}

let drawnDetail;
function drawDetail() {
  const { trial } = shown;
  const attempts = attemptsBeside(trial);
  const other = attempts.find((each) => each === trialsByKey.get(view.beside));
  byId("notice").replaceChildren(...noticeAbout(trial, other));
  // A filter that changes nothing here must leave the pane as the reader has scrolled it.
  const wanted = { trials: `${trial?.key} ${other?.key}`, hits: shown.search.patterns.join("|") };
  const isOtherTrial = wanted.trials !== drawnDetail?.trials;
  if (!isOtherTrial && wanted.hits === drawnDetail.hits) return;
  drawnDetail = wanted;
  const describe = (each) => [`${each.agent} #${each.repeat}: ${each.status}`, ...flagsOf(each)].join(", ");
  fillSelect(byId("beside"), attempts.map((each) => [each.key, describe(each)]));
  byId("beside").value = other?.key ?? "";
  byId("unpair").hidden = !other;
  byId("browser").classList.toggle("paired", Boolean(other));
  const { scrollTop } = byId("detail");
  byId("detail").replaceChildren(other ? pairedArticle([trial, other]) : trial ? trialArticle(trial) : "");
  byId("detail").scrollTop = isOtherTrial ? 0 : scrollTop;
  const hits = hitsInDetail();
  byId("next-hit").hidden = !hits.length;
  byId("next-hit").textContent = `Next of ${plural(hits.length, "hit")}`;
  hits[0]?.classList.add("current");
  const target = byId("detail").querySelector(other && isOtherTrial ? ".difference" : "mark");
  if (target) revealIn(byId("detail"), target);
}

// Goes to the next hit in the open trial, and after its last hit to the next trial that matches.
function openNextHit() {
  const hits = shown.trials.includes(shown.trial) ? hitsInDetail() : [];
  const next = hits[hits.findIndex((hit) => hit.classList.contains("current")) + 1];
  if (!next) openTrial(neighbour(1) ?? shown.trials[0]);
  const hit = next ?? hitsInDetail()[0];
  if (!hit) return;
  byId("detail").querySelector(".current")?.classList.remove("current");
  hit.classList.add("current");
  hit.closest(".fold")?.setFolded(false);
  if (isNarrow()) hit.scrollIntoView({ block: "center" });
  else revealIn(byId("detail"), hit);
}

function readBeside(key) {
  navigate({ trial: shown.trial.key, beside: key });
  jumpToTrial();
  if (isNarrow()) byId("detail").querySelector(".difference")?.scrollIntoView({ block: "center" });
}

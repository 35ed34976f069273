// What broke. Each row leads to its trials.
function finding([name, found]) {
  const linked = found.columns.findIndex((title) => title === "Cause" || title === "Case");
  const cellsOf = (row, place) =>
    row.map((cell, index) => (index === linked ? linkToTrials({ among: `${name}-${place}` }, cell) : cell));
  return shortTable(found, cellsOf, 6);
}

function drawFindings() {
  const found = Object.entries(data.findings).filter(([, each]) => each.rows.length);
  byId("why").append(make("div", "cards", ...found.map(finding)));
  byId("why").hidden = !found.length;
}

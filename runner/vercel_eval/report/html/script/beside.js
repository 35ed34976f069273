// Two attempts at one case side by side, with their steps aligned and their differences marked.
const PARTS_OF_A_CALL = ["argument", "result", "broke"];
const COMPARED_WORDS = 16; // of a step; every step is compared with every step of the other trial

// A step is a message, or a call with its arguments and its result.
function stepsOf(trial) {
  const groups = [];
  for (const line of trial.steps) {
    const last = groups.at(-1);
    if (last?.[0][0] === "call" && PARTS_OF_A_CALL.includes(line[0])) last.push(line);
    else groups.push([line]);
  }
  return groups.map((lines) => ({
    lines,
    isCall: lines[0][0] === "call",
    kind: JSON.stringify(lines[0].slice(0, 2)),
    action: JSON.stringify(lines.filter(([style]) => style === "call" || style === "argument")),
    whole: JSON.stringify(lines),
    words: new Set(lines.flatMap(([, , text]) => textOf(text).split(/\W+/, COMPARED_WORDS)).slice(0, COMPARED_WORDS)),
  }));
}

// Equal steps pair best, then equal calls with different results. Other steps of one tool or speaker
// pair by the share of words that they have in common.
function similarity(one, other) {
  if (one.kind !== other.kind) return 0;
  if (one.whole === other.whole) return 40;
  if (one.isCall && one.action === other.action) return 30;
  let common = 0;
  for (const word of one.words) if (other.words.has(word)) common++;
  return 1 + Math.round((20 * common) / Math.max(one.words.size, other.words.size));
}

// Pairs of steps, in order, with the greatest total similarity. A step without a partner has a gap.
function alignSteps(left, right) {
  const best = Array.from({ length: left.length + 1 }, () => new Uint32Array(right.length + 1));
  const ifPaired = (i, j) => {
    const gain = similarity(left[i], right[j]);
    return gain ? gain + best[i + 1][j + 1] : -1;
  };
  for (let i = left.length - 1; i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) best[i][j] = Math.max(ifPaired(i, j), best[i + 1][j], best[i][j + 1]);
  }
  const pairs = [];
  let [i, j] = [0, 0];
  while (i < left.length || j < right.length) {
    if (i < left.length && j < right.length && best[i][j] === ifPaired(i, j)) pairs.push([left[i++], right[j++]]);
    else if (i < left.length && best[i][j] === best[i + 1][j]) pairs.push([left[i++], undefined]);
    else pairs.push([undefined, right[j++]]);
  }
  return pairs;
}

const pairRow = (style, sides) => make("div", `pair ${style}`, sides.map((side) => make("div", "", side)));

function stepRow([one, other], place) {
  const side = (step, partner) => {
    if (!step) return [];
    const lines = step.lines.map((line, index) => {
      const counterpart = partner?.lines.find(([style, label]) => style === line[0] && label === line[1]);
      return lineElement(line, `${place} ${index}`, counterpart);
    });
    return [make("div", "steps", lines)];
  };
  return pairRow(one?.whole === other?.whole ? "alike" : "unlike", [side(one, other), side(other, one)]);
}

// Models seldom word a message alike, so the first difference in what they did is marked as well.
function alignedTrajectories(trials, place) {
  const pairs = alignSteps(...trials.map(stepsOf));
  const first = pairs.findIndex(([one, other]) => one?.whole !== other?.whole);
  const firstCall = pairs.findIndex(([one, other]) => (one ?? other).isCall && one?.action !== other?.action);
  const rows = pairs.map((pair, index) => {
    const label = index === first ? "First difference" : index === firstCall && "First different call";
    return [...(label ? [make("p", "difference", label)] : []), stepRow(pair, `${place} ${index}`)];
  });
  const notes = trials.map((trial) => (trial.steps.length ? [] : [make("p", "dim", withoutSteps(trial))]));
  const same = first < 0 && pairs.length ? [make("p", "difference", "The steps that this page holds do not differ")] : [];
  return [make("h3", "", "Trajectories"), pairRow("", notes), ...same, ...rows.flat()];
}

function pairedArticle(trials) {
  const place = trials.map((trial) => trial.key).join(" ");
  const [left, right] = trials.map((trial) => outcomeParts(trial, place));
  return make(
    "article",
    "",
    pairRow("titles", trials.map(titlePart)),
    left.map((part, index) => pairRow("", [part, right[index]])),
    alignedTrajectories(trials, place),
    pairRow("", trials.map((trial) => phasesPart(trial.phases))),
  );
}

// Finds the trials that match the search field, and marks the hits in a text.
const FIELD_BREAK = "\0"; // no text has it, so a phrase cannot run from one text into the next
const NO_SEARCH = { patterns: [], matches: () => true, note: "" };

// A number matches only as a whole, so that "order 1" does not find order 17.
function patternOf(words, gap) {
  const escaped = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const before = /^\d/.test(words[0]) ? "(?<!\\d)" : "";
  const after = /\d$/.test(words.at(-1)) ? "(?!\\d)" : "";
  return before + escaped.join(gap) + after;
}

const wordsOf = (text) => text.split(/\s+/).filter(Boolean);

// The trial's own texts as one, and the indexes of those that it shares with other trials.
function searchable(trial) {
  if (!trial.searchable) {
    const lines = [trial.values, trial.checks, trial.measures, trial.steps, trial.diff].flat();
    const patch = trial.patch?.lines.map(([, text]) => text) ?? [];
    const names = [trial.spec, trial.case, trial.agent, trial.id, ...trial.tags];
    const texts = [...names, trial.prompt, ...lines.flatMap(([, label, text]) => [label, text]), ...patch];
    const isShared = (text) => typeof text === "number";
    trial.searchable = { own: texts.filter((text) => !isShared(text)).join(FIELD_BREAK), shared: texts.filter(isShared) };
  }
  return trial.searchable;
}

function trialsWithAll(patterns) {
  let found = data.trials;
  for (const pattern of patterns) {
    const expression = new RegExp(pattern, "i");
    const inShared = data.texts.map((text) => expression.test(text));
    found = found.filter((trial) => {
      const { own, shared } = searchable(trial);
      return shared.some((index) => inShared[index]) || expression.test(own);
    });
  }
  return found;
}

// The ways to read `query`, the narrowest first: a case's name, one phrase, and separate terms.
function* interpretationsOf(query) {
  const quoted = [...query.matchAll(/["“”]([^"“”]*)["“”]?|[^\s"“”]+/g)];
  const terms = quoted.map(([word, phrase]) => wordsOf(phrase ?? word)).filter((words) => words.length);
  const patterns = terms.map((words) => patternOf(words, "\\s+"));
  if (!terms.length || /["“”]/.test(query)) return yield { patterns, trials: trialsWithAll(patterns), note: "" };
  const phrase = patternOf(terms.flat(), "[\\s_#-]+");
  const wholeName = new RegExp(`^${phrase}$`, "i");
  const named = data.trials.filter((trial) => wholeName.test(trial.case));
  yield { patterns: [phrase], trials: named, note: "This is the name of a case. Put it in quotes to search all text." };
  yield { patterns: [phrase], trials: trialsWithAll([phrase]), note: "" };
  if (terms.length === 1) return;
  yield { patterns, trials: trialsWithAll(patterns), note: "No trial has this phrase. These have each of its words." };
}

// The first interpretation of `query` that finds a trial.
function searchFor(query) {
  if (!query.trim()) return NO_SEARCH;
  for (const { patterns, trials, note } of interpretationsOf(query)) {
    const found = new Set(trials);
    if (found.size) return { patterns, note, matches: (trial) => found.has(trial) };
  }
  return { ...NO_SEARCH, matches: () => false };
}

// `text` as strings, with a `mark` around each hit of the current search.
function withHits(text) {
  const { patterns } = shown.search;
  if (!patterns.length) return [text];
  const parts = text.split(new RegExp(`(${patterns.join("|")})`, "i"));
  return parts.map((part, index) => (index % 2 ? make("mark", "", part) : part));
}

// The lines of a trial's detail. Each is a style, a label and a text; a long text can be folded.
const LONG_TEXT = { lines: 8, characters: 700 };
const FOLDED_STYLES = ["result", "broke", "argument", "log", "value", "same", "system"]; // other long texts start open
const CONTEXT_OF_A_CHANGE = 60; // characters
const folds = new Map(); // by a text's place, whether the reader folded it; Back needs the same heights

// The part of `text` between the start and the end that it shares with `other`, in whole words.
function changedRange(text, other) {
  const [words, others] = [text, other].map((each) => each.split(/([\s,:;"'/]+)/));
  const shortest = Math.min(words.length, others.length);
  let [head, tail] = [0, 0];
  while (head < shortest && words[head] === others[head]) head++;
  while (tail < shortest - head && words.at(-1 - tail) === others.at(-1 - tail)) tail++;
  return [words.slice(0, head).join("").length, words.slice(0, words.length - tail).join("").length];
}

// `counterpart` is the text that stands beside this one, if any. A search's hits take precedence.
function markedText(text, counterpart) {
  const parts = withHits(text);
  if (parts.length > 1 || counterpart === undefined || counterpart === text) return make("pre", "", parts);
  const [start, end] = changedRange(text, counterpart);
  // A fold hides the `lead`, so that the few lines that it shows are those that differ.
  const lead = Math.max(text.slice(0, start).lastIndexOf("\n") + 1, start - CONTEXT_OF_A_CHANGE);
  const before = [make("span", "lead", text.slice(0, lead) || []), text.slice(lead, start)];
  return make("pre", "", before, make("span", "changed", text.slice(start, end)), text.slice(end));
}

function foldable(content, lineCount, place, startsFolded) {
  const toggle = button("", () => {
    const isFolded = !box.classList.contains("folded");
    // Side by side, the two texts of a row fold together.
    for (const each of byId("detail").querySelectorAll(".fold")) if (each.place === place) each.setFolded(isFolded);
    folds.set(place, isFolded);
    toggle.scrollIntoView({ block: "nearest" });
  });
  const box = make("div", "fold", toggle, content);
  const size = lineCount > 1 ? plural(lineCount, "line") : plural(content.textContent.length, "character");
  box.place = place;
  box.setFolded = (isFolded) => {
    box.classList.toggle("folded", isFolded);
    toggle.textContent = isFolded ? `▸ Show all ${size}` : `▾ Fold ${size}`;
    toggle.setAttribute("aria-expanded", !isFolded);
  };
  box.setFolded(!content.querySelector("mark") && (folds.get(place) ?? startsFolded));
  return box;
}

// `place` names the line among all that the page can show.
function lineElement([style, label, stored], place, counterpart) {
  const text = textOf(stored);
  const mark = STATUS_MARKS[style.split(" ")[0]] ?? (style === "flag" && "●");
  const element = make("div", style, make("b", "", mark ? `${mark} ` : "", withHits(label)));
  if (!text) return element;
  const content = markedText(text, counterpart && textOf(counterpart[2]));
  const lineCount = text.trimEnd().split("\n").length;
  const isLong = lineCount > LONG_TEXT.lines || text.length > LONG_TEXT.characters;
  const startsFolded = FOLDED_STYLES.includes(style);
  element.append(isLong || style === "system" ? foldable(content, lineCount, place, startsFolded) : content);
  return element;
}

// The view, which is the filters and the open trial, is kept in the URL's fragment. The reader's place
// on the page is kept in the same entry of the history. So Reload, Back and a copied link all work.
const SCROLLING_BOXES = ["cases", "detail"];
const SAVE_DELAY = 200; // milliseconds; browsers limit how often a page may write to the history

const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const withoutEmpty = (wanted) => Object.fromEntries(Object.entries(wanted).filter(([, value]) => value));
const addressOf = (wanted) => `#${new URLSearchParams(withoutEmpty(wanted))}`;

let view = readAddress();

// Measured from a section and not from the top, because a filter changes the height of "What broke".
function currentPlace(section = sectionInView()) {
  const boxes = SCROLLING_BOXES.map((id) => byId(id).scrollTop);
  const { top } = section.getBoundingClientRect();
  return { section: section.id, top, boxes, chips: shown.chips, trial: shown.trial?.key, folds, rowsShown };
}

function sectionInView() {
  const sections = [...document.querySelectorAll("main > section:not([hidden])")];
  return sections.findLast((each) => each.getBoundingClientRect().top < innerHeight / 2) ?? sections[0];
}

function scrollPageTo({ section, top }) {
  scrollBy(0, byId(section).getBoundingClientRect().top - top);
}

function writeHistory(method) {
  try {
    history[method](currentPlace(), "", addressOf(view));
  } catch (error) {
    // Past its limit Firefox throws. The view is drawn all the same, and a later save mends the address.
    if (error.name !== "SecurityError") throw error;
  }
}

const savePlace = () => writeHistory("replaceState");

// Shows `wanted`. The section that holds the control `from` stays where it is on the screen.
// `inPlace` adds no entry to the history, and `isFresh` closes the trial that was open.
function navigateTo(wanted, { from = byId("trials"), inPlace = false, isFresh = false } = {}) {
  const isNewEntry = !inPlace && addressOf(wanted) !== addressOf(view);
  const anchor = currentPlace(from.closest("section"));
  if (isNewEntry) savePlace();
  view = withoutEmpty(wanted);
  drawView({ trial: isFresh ? undefined : anchor.trial });
  scrollPageTo(anchor);
  writeHistory(isNewEntry ? "pushState" : "replaceState");
}

const navigate = (changes, options) => navigateTo({ ...view, ...changes }, options);

function jumpTo(id) {
  byId(id).scrollIntoView();
  byId(id).focus({ preventScroll: true });
}

// On a narrow screen the trial is below the grid, and elsewhere beside it.
function jumpToTrial() {
  byId(isNarrow() ? "trial" : "trials").scrollIntoView();
  byId("detail").focus({ preventScroll: true });
}

// A link that replaces the whole view with `wanted`, and scrolls down to the trials.
function linkToTrials(wanted, ...children) {
  const element = make("a", "", ...children);
  element.href = addressOf(wanted);
  element.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigateTo(wanted, { isFresh: true });
    jumpTo("trials");
  };
  return element;
}

// Draws the view in the URL, after a link, Reload, Back or Forward.
function drawAddress() {
  const place = history.state;
  view = readAddress();
  drawView(place ?? {});
  if (place) {
    SCROLLING_BOXES.forEach((id, index) => (byId(id).scrollTop = place.boxes[index]));
    scrollPageTo(place);
  } else if (view.trial) {
    jumpToTrial();
  } else if (Object.keys(view).length) {
    jumpTo("trials");
  }
}

// After Reload, only the history knows what the reader had unfolded, and the place depends on that.
function restoreFolds() {
  history.state?.folds.forEach((isFolded, key) => folds.set(key, isFolded));
  history.state?.rowsShown.forEach((count, key) => rowsShown.set(key, count));
}

function followHistory() {
  history.scrollRestoration = "manual";
  addEventListener("popstate", drawAddress);
  addEventListener("beforeunload", savePlace);
  let pendingSave;
  const saveSoon = () => {
    clearTimeout(pendingSave);
    pendingSave = setTimeout(savePlace, SAVE_DELAY);
  };
  addEventListener("scroll", saveSoon, { capture: true, passive: true });
  drawAddress();
}

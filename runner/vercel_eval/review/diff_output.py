"""Shows a diff in a terminal, as Markdown and as JSON."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby

from vercel_eval.report.markdown import code_span
from vercel_eval.report.screen import Screen
from vercel_eval.review.changes import COSTLIER, NARROWED, TIGHTENED, WEAKENED, WIDENED, Change, SpecDiff
from vercel_eval.text import clip, plural

_ALERTS = {WEAKENED: "scoring weakened", WIDENED: "access widened", COSTLIER: "cost raised"}
_STYLES = {WEAKENED: "bold red", WIDENED: "bold red", COSTLIER: "yellow", TIGHTENED: "green", NARROWED: "green"}
_INCOMPARABLE = "old results no longer comparable"
MAX_CHANGES = 60
COMMENT_BYTES = 60_000  # a pull-request comment holds 65,536 characters


def _alerts(diffs: Sequence[SpecDiff]) -> list[str]:
    counts = Counter(change.effect for diff in diffs for change in diff.changes)
    found = [f"{words} ({counts[effect]})" for effect, words in _ALERTS.items() if counts[effect]]
    return found + ([] if all(diff.comparable for diff in diffs) else [_INCOMPARABLE])


def _tally(diffs: Sequence[SpecDiff]) -> str:
    counts = Counter(diff.status for diff in diffs)
    if counts.keys() <= {"unchanged"}:
        return f"No change in meaning in {plural(len(diffs), 'spec')}." if diffs else "No specs were found."
    return f"{plural(len(diffs), 'spec')}: {', '.join(f'{counts[each]} {each}' for each in sorted(counts))}."


def _title(diff: SpecDiff) -> str:
    return " → ".join(dict.fromkeys(filter(None, (diff.old, diff.new))))


def _selected(diff: SpecDiff) -> tuple[list[Change], str]:
    """Where there are too many to read, the flagged changes are the ones that stay."""
    rank = {WEAKENED: 0, WIDENED: 0, COSTLIER: 1}
    kept = sorted(range(len(diff.changes)), key=lambda index: rank.get(diff.changes[index].effect, 2))[:MAX_CHANGES]
    more = len(diff.changes) - len(kept)
    return [diff.changes[index] for index in sorted(kept)], f"… and {more} more; JSON has all." if more else ""


def _short(text: str) -> str:
    return clip(text, 300)


def show_diffs(screen: Screen, diffs: Sequence[SpecDiff]) -> None:
    for diff in diffs:
        if diff.status == "unchanged":
            continue
        screen.line(f"{diff.status}: ", (_short(_title(diff)), "bold"))
        changes, more = _selected(diff)
        for phase, group in groupby(changes, lambda change: change.phase):
            screen.line((f"  {phase}", "cyan"))
            for change in group:
                effect = change.effect.upper() if change.effect in _ALERTS else change.effect
                label = f"    {effect:<11}", _STYLES.get(change.effect, "")
                screen.line(label, (_short(change.subject), "bold"), f": {_short(change.what)}")
                if change.why:
                    screen.line(" " * 15, (_short(change.why), "dim"))
                for line in change.details:
                    style = {"+": "green", "-": "red"}.get(line.lstrip()[:1], "")
                    screen.line((" " * 15 + "| ", "dim"), (_short(line), style))
        if more:
            screen.line(f"  {more}")
        screen.line()
    screen.line(_tally(diffs))
    if alerts := _alerts(diffs):
        screen.line((f"Review: {'; '.join(alerts)}.", "bold"))


def as_markdown(diffs: Sequence[SpecDiff]) -> str:
    lines = ["## What this change means", "", _tally(diffs)]
    if alerts := _alerts(diffs):
        lines += ["", "> [!WARNING]", *(f"> - **{alert.capitalize()}**" for alert in alerts)]
    for diff in sorted(diffs, key=lambda diff: not (diff.fails(WEAKENED) or diff.fails(WIDENED))):
        if diff.status == "unchanged":
            continue
        changes, more = _selected(diff)
        lines += ["", f"### {code_span(_title(diff), 200)}: {diff.status}"]
        lines += [] if diff.comparable else ["", f"{_INCOMPARABLE.capitalize()}."]
        lines += ["", "| Phase | Effect | Where | Change | Why it matters |", "|---|---|---|---|---|"] * bool(changes)
        for change in changes:
            effect = f"**{change.effect}**" if change.effect in _ALERTS else change.effect
            what = "<br>".join(code_span(line, 200) for line in (change.what, *change.details))
            lines.append(
                f"| {change.phase} | {effect} | {code_span(change.subject)} | {what} | {code_span(change.why, 200)} |"
            )
        lines += ["", more] if more else []
    room = COMMENT_BYTES
    for index, line in enumerate(lines):
        if (room := room - len(line.encode()) - 1) < 0:
            return "\n".join([*lines[:index], "", "… cut to fit a comment; JSON has all.", ""])
    return "\n".join([*lines, ""])


def as_json(diffs: Sequence[SpecDiff]) -> str:
    counts = Counter(change.effect for diff in diffs for change in diff.changes)
    specs = [{**asdict(diff), "comparable": diff.comparable} for diff in diffs]
    return json.dumps({"summary": {effect: counts[effect] for effect in _ALERTS}, "specs": specs}, indent=2) + "\n"

"""Shows a diff in a terminal."""

from collections.abc import Sequence
from itertools import groupby

from vercel_eval.diff.changes import Change, SpecDiff
from vercel_eval.diff.output.layout import (
    ALERTS,
    Section,
    alerts,
    counted_list,
    sections,
    shown_changes,
    status_summary,
)
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.spec.keys.edits import Effect
from vercel_eval.text import clip

_EFFECT_STYLES = {
    Effect.WEAKENED: "bold red",
    Effect.UNPROVEN: "bold yellow",
    Effect.WIDENED: "bold red",
    Effect.COSTLIER: "yellow",
    Effect.TIGHTENED: "green",
    Effect.NARROWED: "green",
}
_SIGN_STYLES = {"+": "green", "-": "red"}
_MARGIN = " " * 15  # the width of the column of effects
_MAX_LENGTH = 300  # characters of one line, so that a long value does not fill the screen


def show_diffs(screen: Screen, diffs: Sequence[SpecDiff]) -> None:
    for section in sections(diffs):
        _show_section(screen, section)
    screen.line(status_summary(diffs))
    to_review = alerts(diffs)
    if to_review:
        screen.line((f"Review: {'; '.join(to_review)}.", "bold"))


def _show_section(screen: Screen, section: Section) -> None:
    screen.line(f"{section.status}: ", (_short(section.title), "bold"))
    if section.specs:
        screen.line(f"  touches {counted_list(section.specs, 'spec')}")
    changes, remark = shown_changes(section.changes)
    for phase, group in groupby(changes, lambda change: change.phase):
        screen.line((f"  {phase}", "cyan"))
        for change in group:
            _show_change(screen, change, section.location_note(change))
    if remark:
        screen.line(f"  {remark}")
    screen.line()


def _show_change(screen: Screen, change: Change, location_note: str) -> None:
    effect = change.effect.upper() if change.effect in ALERTS else change.effect
    screen.line(
        (f"    {effect}".ljust(len(_MARGIN)), _EFFECT_STYLES.get(change.effect, "")),
        (_short(change.subject), "bold"),
        f": {_short(change.what)}",
    )
    for remark in filter(None, (change.why, location_note)):
        screen.line(_MARGIN, (_short(remark), "dim"))
    for line in change.details:
        sign = line.lstrip()[:1]
        screen.line((f"{_MARGIN}| ", "dim"), (_short(line), _SIGN_STYLES.get(sign, "")))


def _short(text: str) -> str:
    return clip(text, _MAX_LENGTH)

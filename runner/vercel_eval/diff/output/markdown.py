"""Writes a diff as a comment for a pull request."""

from collections.abc import Sequence

from vercel_eval.diff.changes import Change, SpecDiff
from vercel_eval.diff.output.layout import (
    ALERTS,
    INCOMPARABLE,
    URGENT,
    Section,
    alerts,
    counted_list,
    sections,
    shown_changes,
    status_summary,
)
from vercel_eval.report.markdown import code_span

COMMENT_BYTES = 60_000  # a pull-request comment holds 65,536 characters
_MAX_LENGTH = 200  # characters of one line in a cell, so that the table stays readable
_MAX_LIST_LENGTH = 2000  # characters of a list of specs, so that it leaves room for the changes
_TABLE_HEAD = ("| Phase | Effect | Where | Change | Why it matters |", "|---|---|---|---|---|")


def as_markdown(diffs: Sequence[SpecDiff]) -> str:
    lines = ["## What this change means", "", status_summary(diffs)]
    to_review = alerts(diffs)
    if to_review:
        lines += ["", "> [!WARNING]"]
        lines += [f"> - **{alert.capitalize()}**" for alert in to_review]
    # Sections that need review come first, since the end of the comment may be cut off.
    for section in sorted(sections(diffs), key=_needs_review, reverse=True):
        lines += _section(section)
    return "\n".join(_cut_to_fit(lines)) + "\n"


def _needs_review(section: Section) -> bool:
    effects = {change.effect for change in section.changes}
    return section.status == "not comparable" or bool(effects & URGENT)


def _section(section: Section) -> list[str]:
    lines = ["", f"### {code_span(section.title, _MAX_LENGTH)}: {section.status}"]
    if section.specs:
        lines += [
            "",
            f"Touches {code_span(counted_list(section.specs, 'spec'), _MAX_LIST_LENGTH)}.",
        ]
    if not section.comparable:
        lines += ["", f"{INCOMPARABLE.capitalize()}."]
    changes, remark = shown_changes(section.changes)
    if changes:
        lines += ["", *_TABLE_HEAD]
        lines += [_row(change, section.location_note(change)) for change in changes]
    if remark:
        lines += ["", remark]
    return lines


def _row(change: Change, location_note: str) -> str:
    effect = f"**{change.effect}**" if change.effect in ALERTS else change.effect
    what = "<br>".join(code_span(line, _MAX_LENGTH) for line in (change.what, *change.details))
    why = code_span(change.why, _MAX_LENGTH)
    where = code_span(change.subject)
    if location_note:
        where += f"<br>{code_span(location_note, _MAX_LENGTH)}"
    return f"| {change.phase} | {effect} | {where} | {what} | {why} |"


def _cut_to_fit(lines: list[str]) -> list[str]:
    size = 0
    for index, line in enumerate(lines):
        size += len(f"{line}\n".encode())
        if size > COMMENT_BYTES:
            return [*lines[:index], "", "… cut to fit a comment; JSON has all."]
    return lines

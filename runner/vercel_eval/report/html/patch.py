"""The patch of a trial's work, as the HTML page shows it."""

from collections.abc import Iterable

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.errors import Refusal
from vercel_eval.records.patch import patch_lines, readable
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.report.wording import patch_line_kind
from vercel_eval.text import plural

_MAX_LINE = 500  # bytes; a minified file is one line
_LINE_OVERHEAD = 12  # what a line takes in the page's JSON besides its text
_CUT = ("note", "… `vercel-eval show RUN --trial ID --diff` prints the rest …")
_DAMAGED = ("note", "work.json, or a file that it needs, is missing or damaged.")

_PatchLine = tuple[str, str]  # a class in page.css, and the text


class PatchView(Struct, frozen=True):
    heading: str
    lines: list[_PatchLine]


def page_patch(trial: TrialResult, store: WorkStore, budget: int) -> PatchView | UnsetType:
    """The start of the patch, in about `budget` characters. Unset if the trial kept no work."""
    if trial.changed_files is UNSET:
        return UNSET
    try:
        work = store.read(trial.dir)
        lines = _fitted(patch_lines(work, store.content), budget) if work else [_DAMAGED]
    except Refusal:
        lines = [_DAMAGED]
    heading = f"Work: {plural(len(trial.changed_files), 'changed path')}"
    return PatchView(heading, lines) if lines else UNSET


def _fitted(patch: Iterable[bytes], budget: int) -> list[_PatchLine]:
    """Stops at the budget, so that the files after it are never read."""
    lines: list[_PatchLine] = []
    for line in patch:
        text = readable(line[:_MAX_LINE]) + ("…" if len(line) > _MAX_LINE + 1 else "")
        budget -= len(text) + _LINE_OVERHEAD
        if budget < 0:
            return [*lines, _CUT]
        lines.append((patch_line_kind(text), text))
    return lines

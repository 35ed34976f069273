"""Shows the files that an agent changed: their names, or the patch."""

from collections.abc import Iterable

from vercel_eval.records.patch import readable
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.report.wording import patch_line_kind
from vercel_eval.text import clip, plural

_MAX_FILES = 40  # so that the checks below the list stay on the screen
_MAX_PATH = 200  # characters
_STYLES = {"added": "green", "removed": "red", "file": "bold", "hunk": "cyan", "note": "yellow"}


def show_changed_files(screen: Screen, trial: TrialResult) -> None:
    paths = trial.changed_files
    if not paths:
        return
    screen.line((f"  changed {plural(len(paths), 'path')}", "bold"), (" (see --diff)", "dim"))
    for path in paths[:_MAX_FILES]:
        screen.line(("  | ", "dim"), clip(path, _MAX_PATH))
    if len(paths) > _MAX_FILES:
        screen.line((f"  … and {len(paths) - _MAX_FILES} more", "dim"))


def show_patch(screen: Screen, lines: Iterable[bytes]) -> None:
    for line in map(readable, lines):
        screen.line((line, _STYLES.get(patch_line_kind(line), "")))

"""One HTML file that needs nothing else. Its script draws the page from embedded JSON."""

import base64
import difflib
import hashlib
import json
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from vercel_eval.records.results import Record
from vercel_eval.records.transcript import Transcript
from vercel_eval.report.wording import figures, tally, title
from vercel_eval.text import as_text, clip, points, printable

ROOM = 24_000_000  # characters of detail, shared among the trials
MAX_DIFF_LINES = 1000  # difflib's time grows faster than its input
Line = tuple[str, str, str]  # a style, a label and a text


def _read(folder: Path, name: str) -> Record:
    """A downloaded run may lack files, and may not point outside its own folder."""
    try:
        path = (folder / name).resolve()
        value = json.loads(path.read_bytes()) if path.is_relative_to(folder.resolve()) else {}
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def _fit(lines: Iterable[Line], room: int) -> list[Line]:
    """Keeps both ends, because a trial's last words matter as much as its first."""
    limit = min(4000, room // 6)
    kept = [(style, printable(clip(label, 120)), printable(clip(text, limit))) for style, label, text in lines]
    sizes = [len(label) + len(text) + 20 for _, label, text in kept]
    if sum(sizes) <= room:
        return kept
    each = 0
    while (room := room - sizes[each] - sizes[-1 - each]) > 0:
        each += 1
    each = max(each, 1)
    cut = len(kept) - 2 * each
    return [*kept[:each], ("note", "", f"… {cut} more in the run's folder …"), *kept[-each:]] if cut > 0 else kept


def _steps(trajectory: Record) -> Iterator[Line]:
    for entry in Transcript.from_atif(trajectory).entries if trajectory else ():
        if entry.message:
            yield "said", entry.source, entry.message
        for call in entry.calls:
            yield "call", call.tool, as_text(call.args)
            text = call.text or "(no output)"
            yield ("result", "result", text) if call.ok else ("broke", "failed", text)


def _lines(value: Any) -> list[str]:
    text = value if isinstance(value, str) else json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False)
    return text.split("\n")


def _diff(readings: Record) -> Iterator[Line]:
    seed, grade = readings.get("seed") or {}, readings.get("grade") or {}
    for name in seed | grade:
        if name not in seed or name not in grade:
            yield "name", "", f"{name}: read only {'before' if name in seed else 'after'} the agent ran"
            yield from (("same", "", line) for line in _lines((seed | grade)[name]))
            continue
        old, new = _lines(seed[name]), _lines(grade[name])
        yield "name", "", name + (": unchanged" if old == new else "")
        if old == new:
            continue
        first = next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
        start = max(0, first - 4)
        end = start + MAX_DIFF_LINES
        for line in list(difflib.unified_diff(old[start:end], new[start:end], n=4, lineterm=""))[3:]:
            style = {"+": "added", "-": "removed", " ": "same"}.get(line[0])
            yield (style, line[0], line[1:]) if style else ("note", "", "…")
        if old[end:] != new[end:]:
            yield "note", "", "… later lines were not compared; see environment-state.json …"


def _trial(trial: Record, folder: Path, room: int) -> Record:
    checks: list[Line] = []
    if trial["failure"] and (trial["status"] != "fail" or all(check["passed"] for check in trial["checks"])):
        checks.append(("error", f"{trial['status']} in {trial['failure']['phase']}", trial["failure"]["message"]))
    if trial["agent_ended"]:
        checks.append(("error", "the agent stopped early", trial["agent_ended"]))
    checks += [("fail", check["name"], check["detail"]) for check in trial["checks"] if not check["passed"]]
    passed = [("pass", check["name"], "") for check in trial["checks"] if check["passed"]]
    return {
        **{key: printable(trial[key]) for key in ("spec", "case", "agent")},
        **{key: trial[key] for key in ("id", "run", "repeat", "status", "seconds", "phases")},
        "score": None if trial["score"] is None else points(trial["score"]),
        "checks": _fit(checks, room // 4) + _fit(passed, room // 8),
        "steps": _fit(_steps(_read(folder, f"{trial['dir']}/trajectory.json")), room // 2),
        "diff": _fit(_diff(_read(folder, f"{trial['dir']}/environment-state.json")), room // 4),
    }


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def render(report: Record) -> str:
    folders = {run["run"]: Path(run["dir"]) for run in report["runs"]}
    room = max(4000, min(400_000, ROOM // max(1, len(report["trials"]))))
    data = {
        "title": printable(title(report)),
        "status": report["status"],
        "tally": tally(report),
        "runs": [f"{run['run']} on {run['backend']} (isolation: {run['isolation']})" for run in report["runs"]],
        "warnings": [printable(clip(each, 1000)) for each in report["warnings"]],
        "figures": figures(report),
        "checks": report["summary"].get("checks") or [],
        "trials": [_trial(trial, folders[trial["run"]], room) for trial in report["trials"]],
    }
    page, style, script = (
        files("vercel_eval.report").joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    return Template(page).substitute(
        style=style,
        script=script,
        style_hash=_hash(style),
        script_hash=_hash(script),
        # With no `<` in it, nothing can end the element early.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )

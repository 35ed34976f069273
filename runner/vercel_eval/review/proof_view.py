"""Shows what `check` found."""

from vercel_eval.records.results import Record
from vercel_eval.report.progress import Progress
from vercel_eval.report.screen import Screen, Span
from vercel_eval.text import clip, plural, points

_LEVELS = {"error": "bold magenta", "fault": "bold red", "warning": "yellow"}
_VERDICTS = {"pass": ("sound", "green"), "fail": ("flawed", "red"), "error": ("not checked", "bold magenta")}


class Rounds(Progress):
    """Progress that names no trial, since most are meant to fail, and gives each notice once."""

    def __init__(self, screen: Screen) -> None:
        super().__init__(screen)
        self._told: set[str] = set()

    def __call__(self, event: Record) -> None:
        if event["type"] == "run.end":
            self.close()
            self._counts.clear()
        elif event["type"] == "trial.end":
            self._counts[event["status"]] += 1
        elif event["type"] != "phase.end" and event.get("message") not in self._told:
            super().__call__(event)
        if event["type"] == "notice":
            self._told.add(event["message"])


def _cell(check: Record | None) -> Span:
    if check is None:
        return "-", "dim"
    if 0 < check["score"] < 1:
        return points(check["score"]), "yellow"
    return ("✓", "green") if check["passed"] else ("✗", "red")


def _outcome(variant: Record, case: Record) -> Span:
    kind, status = variant["kind"], variant["status"]
    if status == "error":
        return "error", _LEVELS["error"]
    if kind in ("plan", "again"):
        return ("passes", "green") if status == "pass" else ("FAILS, but must pass", _LEVELS["fault"])
    if status == "fail":
        return "fails, as it should", "green"
    if kind == "recite" and case["read_only"]:
        return "passes (no change was seen: read-only)", "dim"
    return "PASSES", _LEVELS["warning" if kind in ("drop", "change") else "fault"]


def _show_spec(screen: Screen, spec: Record) -> None:
    names, several = [check["name"] for check in spec["checks"]], len(spec["cases"]) > 1
    screen.line()
    screen.line((spec["name"], "bold"), (f"  {spec['path']}", "dim"))
    for number, check in enumerate(spec["checks"], 1):
        screen.line((f"  {number:>2}  ", "dim"), check["name"], (" (guard)" if check["guard"] else "", "dim"))
    for case in spec["cases"]:
        heads = [f"case {case['id']}" if several else "variant", *map(str, range(1, len(names) + 1)), "score", "result"]
        rows: list[list[Span]] = [[(head, "dim") for head in heads]]
        for variant in case["variants"]:
            score = "-" if variant["score"] is None else points(variant["score"])
            cells = [_cell(variant["checks"].get(name)) for name in names]
            rows.append([variant["label"], *cells, score, _outcome(variant, case)])
        screen.line()
        screen.table(rows, "  ")
    if spec["findings"] or spec["notes"]:
        screen.line()
    for finding in sorted(spec["findings"], key=lambda each: list(_LEVELS).index(each["level"])):
        case = f"case {finding['case']}: " if several and finding["case"] else ""
        message = clip(" ".join(finding["message"].split()), 600)
        screen.line((f"  {finding['level']}: ", _LEVELS[finding["level"]]), case, message)
        screen.line((f"    {finding['at']}: {finding['hint']}", "dim"))
    for note in spec["notes"]:
        screen.line(("  note: ", "dim"), note)


def show_proof(screen: Screen, proof: Record) -> None:
    summary: list[list[Span]] = []
    for spec in proof["specs"]:
        _show_spec(screen, spec)
        levels = [finding["level"] for finding in spec["findings"]]
        counts = [plural(sum(len(case["variants"]) for case in spec["cases"]), "variant")]
        counts += [plural(levels.count(level), level) for level in _LEVELS if level in levels]
        summary.append([_VERDICTS[spec["status"]], spec["name"], ", ".join(counts)])
    screen.line()
    screen.table(summary)
    for folder in proof["records"]:
        screen.line(f"Logs: {folder}")

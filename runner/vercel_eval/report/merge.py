"""Joins runs, such as the shards of a CI matrix, into the one record that every report shows."""

from collections import Counter
from collections.abc import Sequence

from vercel_eval.records.results import FORMAT, Record, worst
from vercel_eval.records.statistics import summarize
from vercel_eval.text import plural

_ABOUT = ("run", "dir", "status", "backend", "isolation", "started", "seconds", "specs", "problem")


def never_started(result: Record) -> int:
    return max(0, int(result.get("planned", 0)) - len(result["trials"]))


def is_finished(result: Record) -> bool:
    return result["status"] in ("pass", "fail", "error")


def _warnings(results: Sequence[Record]) -> list[str]:
    found = []
    digests: dict[str, set[str]] = {}
    for result in results:
        if not is_finished(result):
            found.append(f"Run {result['run']} is unfinished ({result['status']}).")
        if missing := never_started(result):
            found.append(f"Run {result['run']} has {plural(missing, 'trial')} that never started or left no result.")
        if result.get("problem"):
            found.append(f"Run {result['run']} had a problem: {result['problem']}")
        for spec in result["specs"]:
            digests.setdefault(spec["name"], set()).add(spec["digest"])
    found += [f"The spec {name} differs between the runs." for name, seen in digests.items() if len(seen) > 1]
    ids = Counter(trial["id"] for result in results for trial in result["trials"])
    if repeated := sum(count > 1 for count in ids.values()):
        found.append(f"The runs overlap in {plural(repeated, 'trial')}; every result is counted.")
    return found


def merge(results: Sequence[Record]) -> Record:
    copies: dict[str, Record] = {}
    for result in results:  # of two copies of a run, the one that got further
        copies[result["run"]] = max(
            copies.get(result["run"], result), result, key=lambda each: (len(each["trials"]), is_finished(each))
        )
    runs = list(copies.values())
    trials = [trial | {"run": run["run"]} for run in runs for trial in run["trials"]]
    return {
        "format": FORMAT,
        "status": worst([run["status"] if is_finished(run) else "interrupted" for run in runs]),
        "runs": [{key: run.get(key) for key in _ABOUT} | {"never_started": never_started(run)} for run in runs],
        "warnings": _warnings(runs),
        "summary": summarize(trials),
        "trials": trials,
    }

"""Statistics over trials. Every run computes them, so they need only the standard library and linear time."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from math import comb, fsum, sqrt

from vercel_eval.records.results import STATUSES, Record

GRADED = ("pass", "fail")
_KS = (1, 2, 3, 4, 5, 10, 20, 50, 100)
_Z = 1.959963984540054
_T = (12.706205, 4.302653, 3.182446, 2.776445, 2.570582)  # where the series below is too rough


def student(freedom: int) -> float:
    """The 97.5% point of Student's t, by its expansion around the normal one."""
    if freedom <= len(_T):
        return _T[freedom - 1]
    return _Z + 2.372271 / freedom + 2.822499 / freedom**2 + 2.555850 / freedom**3 + 1.589534 / freedom**4


def _effective_size(cases: Sequence[Sequence[float]], mean: float) -> float:
    """How many independent trials would say as much as these."""
    total = sum(map(len, cases))
    if len(cases) == 1:  # nothing can be said of other cases, so the interval is about this one
        return total
    least = total**2 / sum(len(case) ** 2 for case in cases)  # if repeats always agreed
    if not 0 < mean < 1:
        return least
    freedom = len(cases) - 1
    variance = len(cases) / freedom * fsum((fsum(case) - mean * len(case)) ** 2 for case in cases) / total**2
    size = min(total, mean * (1 - mean) / variance) if variance else total
    return max(least, size * (_Z / student(freedom)) ** 2)  # a variance from few cases is itself uncertain


def interval(cases: Sequence[Sequence[float]]) -> list[float] | None:
    """Wilson's 95% interval for the mean of values from 0 to 1, given case by case."""
    if not cases:
        return None
    mean = min(1.0, max(0.0, fsum(map(fsum, cases)) / sum(map(len, cases))))
    pull = _Z**2 / _effective_size(cases, mean)
    centre = (mean + pull / 2) / (1 + pull)
    half = sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
    return [max(0.0, centre - half) if mean > 0 else 0.0, min(1.0, centre + half) if mean < 1 else 1.0]


def group_by(trials: Sequence[Record], *keys: str) -> dict[tuple[str, ...], list[Record]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[tuple(trial[key] for key in keys)].append(trial)
    return dict(groups)


def _passed(trial: Record) -> float:
    return float(trial["status"] == "pass")


def _estimate(trials: Sequence[Record], value: Callable[[Record], float]) -> tuple[float | None, list[float] | None]:
    cases = [[value(trial) for trial in case] for case in group_by(trials, "spec", "case").values()]
    return fsum(map(fsum, cases)) / len(trials) if trials else None, interval(cases)


def _over_repeats(trials: Sequence[Record]) -> Record:
    cases = group_by(trials, "spec", "case", "agent").values()
    repeats = max(map(len, cases), default=0)
    tallies = Counter(
        (sum(trial["status"] in GRADED for trial in case), sum(trial["status"] == "pass" for trial in case))
        for case in cases
    )

    def average(chance: Callable[[int, int, int], float]) -> Record:
        return {
            str(k): fsum(times * chance(n, passes, k) for (n, passes), times in tallies.items()) / len(cases)
            if all(n >= k for n, _ in tallies)
            else None
            for k in sorted({*_KS, repeats})
            if 0 < k <= repeats
        }

    return {
        "pass_at_k": average(lambda n, passes, k: 1 - comb(n - passes, k) / comb(n, k)),
        "pass_hat_k": average(lambda n, passes, k: comb(passes, k) / comb(n, k)),
    }


def _checks(trials: Sequence[Record]) -> list[Record]:
    rows: dict[tuple[str, str], Record] = {}
    for trial in trials:
        for check in trial["checks"]:
            spec, name = trial["spec"], check["name"]
            row = rows.setdefault((spec, name), {"spec": spec, "name": name, "passed": 0, "total": 0})
            row["passed"] += bool(check["passed"])
            row["total"] += 1
    return list(rows.values())


def _usage(trials: Sequence[Record]) -> Record:
    roles: Record = {}
    for trial in trials:
        for role, usage in trial["usage"].items():
            totals = roles.setdefault(role, {})
            for key, amount in usage.items():
                before = totals.get(key, 0)
                # One unknown price makes the total unknown: a partial sum would pass for the whole.
                totals[key] = None if before is None or amount is None else round(before + amount, 9)
    return roles


def _describe(trials: Sequence[Record]) -> Record:
    estimates = {
        "pass_rate": _estimate([each for each in trials if each["status"] in GRADED], _passed),
        "pass_rate_with_errors": _estimate([each for each in trials if each["status"] != "interrupted"], _passed),
        "mean_score": _estimate([each for each in trials if each["score"] is not None], lambda each: each["score"]),
    }
    seconds = fsum(trial["seconds"] for trial in trials)
    return {
        "counts": {status: sum(trial["status"] == status for trial in trials) for status in STATUSES},
        **{name: mean for name, (mean, _) in estimates.items()},
        "intervals": {name: bounds for name, (_, bounds) in estimates.items()},
        **_over_repeats(trials),
        "checks": _checks(trials),
        "seconds": {"total": round(seconds, 6), "mean": round(seconds / len(trials), 6) if trials else None},
        "usage": _usage(trials),
    }


def summarize(trials: Sequence[Record]) -> Record:
    groups = group_by(trials, "spec", "agent")
    parts = (
        [{"spec": spec, "agent": agent, **_describe(group)} for (spec, agent), group in groups.items()]
        if len(groups) > 1
        else None
    )
    return {**_describe(trials), "groups": parts}

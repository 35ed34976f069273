"""Compares two runs, case by case."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction
from math import lcm

from vercel_eval.records.results import Record
from vercel_eval.records.statistics import GRADED, group_by
from vercel_eval.text import plural

LEVEL = 0.05
FEWEST_CASES = 6  # with five, the smallest p there is, 2/32, is above the level
_MAX_STEPS = 5_000_000
_DRAWS = 19_999


def _sampled(sizes: Counter[int], observed: int) -> float:
    """Counts the observed signs as a draw, which keeps the test valid. Seeded, so the same runs give the same p."""
    bits = random.Random(0).getrandbits
    sums = (sum(size * (2 * bits(n).bit_count() - n) for size, n in sizes.items()) for _ in range(_DRAWS))
    return (1 + sum(abs(total) >= observed for total in sums)) / (1 + _DRAWS)


def sign_flip(differences: Sequence[Fraction]) -> float:
    """The two-sided p of the paired permutation test. Whole numbers keep ties exact."""
    scale = lcm(*(each.denominator for each in differences))
    steps = [int(each * scale) for each in differences if each]
    observed, work = abs(sum(steps)), 0
    chances = {0: 1.0}
    for step in steps:
        if (work := work + len(chances)) > _MAX_STEPS:
            return _sampled(Counter(map(abs, steps)), observed)
        following: dict[int, float] = defaultdict(float)
        for total, chance in chances.items():
            following[total + step] += chance / 2
            following[total - step] += chance / 2
        chances = following
    return min(1.0, sum(chance for total, chance in chances.items() if abs(total) >= observed))


def _outcomes(trials: Sequence[Record]) -> list[bool]:
    ordered = sorted(trials, key=lambda trial: trial["repeat"])
    return [trial["status"] == "pass" for trial in ordered if trial["status"] in GRADED]


def _name(trial: Record) -> Record:
    return {key: trial[key] for key in ("spec", "case", "agent")}


def _warnings(runs: dict[str, Record]) -> list[str]:
    old, new = ({spec["name"]: spec["digest"] for spec in run["specs"]} for run in runs.values())
    changed = [name for name in old if name in new and old[name] != new[name]]
    return [f"spec `{name}` differs between the runs, so its cases may not be the same tasks" for name in changed] + [
        f"run {run['run']} has not finished" for run in runs.values() if run["status"] in ("running", "interrupted")
    ]


def compare_runs(before: Record, after: Record) -> Record:
    runs = {"before": before, "after": after}
    agents = {side: sorted({trial["agent"] for trial in run["trials"]}) for side, run in runs.items()}
    one_each = all(len(names) == 1 for names in agents.values())
    keys = ("spec", "case") if one_each else ("spec", "case", "agent")
    old, new = (group_by(run["trials"], *keys) for run in runs.values())
    pairs: list[Record] = []
    unpaired: list[Record] = []
    differences: dict[tuple[str, ...], Fraction] = defaultdict(Fraction)
    overall, untested = Fraction(), 0
    for key, trials in (old | new).items():
        if key not in old or key not in new:
            unpaired.append(_name(trials[0]) | {"reason": f"only {'before' if key in old else 'after'}"})
            continue
        was, now = _outcomes(old[key]), _outcomes(new[key])
        if not (was and now):
            side = "after" if was else "before" if now else "in either run"
            unpaired.append(_name(trials[0]) | {"reason": f"no graded trial {side}"})
            continue
        tallies = {side: {"passed": sum(each), "graded": len(each)} for side, each in (("before", was), ("after", now))}
        pairs.append(_name(trials[0]) | tallies | {"difference": sum(now) / len(now) - sum(was) / len(was)})
        # Either sign is equally likely only with as many trials on each side. A case counts once, whatever its agents.
        shared = min(len(was), len(now))
        differences[key[:2]] += Fraction(sum(now[:shared]) - sum(was[:shared]), shared)
        overall += Fraction(sum(now), len(now)) - Fraction(sum(was), len(was))
        untested += abs(len(was) - len(now))
    rates = {
        side: sum(pair[side]["passed"] / pair[side]["graded"] for pair in pairs) / len(pairs) if pairs else None
        for side in runs
    }
    p_value = sign_flip(list(differences.values())) if pairs else None
    agrees = overall * sum(differences.values()) > 0  # or p is about a change in the other direction
    warnings = _warnings(runs)
    if untested:
        warnings.append(
            f"the test leaves out {plural(untested, 'graded trial')}, as it needs as many on each side of a pair"
            + ("" if agrees or not overall else "; the trials that it uses do not show this difference")
        )
    if all(agents.values()) and not one_each and not set(agents["before"]) & set(agents["after"]):
        warnings.append("the runs share no agent, and one has several: run one agent at a time to compare them")
    return {
        **{side: {"run": run["run"], "agents": agents[side], "pass_rate": rates[side]} for side, run in runs.items()},
        "paired": len(pairs),
        "difference": sum(pair["difference"] for pair in pairs) / len(pairs) if pairs else None,
        "cases": len(differences),
        "cases_differing": sum(map(bool, differences.values())),
        "p_value": p_value,
        "beyond_noise": None if p_value is None else p_value < LEVEL and agrees,
        "regressed": sorted((pair for pair in pairs if pair["difference"] < 0), key=lambda pair: pair["difference"]),
        "improved": sorted((pair for pair in pairs if pair["difference"] > 0), key=lambda pair: -pair["difference"]),
        "unpaired": unpaired,
        "errors": [
            _name(trial) | {"run": side, "trial": trial["id"], "phase": trial["failed_phase"]}
            for side, run in runs.items()
            for trial in run["trials"]
            if trial["status"] == "error"
        ],
        "warnings": warnings,
    }

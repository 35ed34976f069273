"""Seeded, made-up agents, with which tests and a benchmark count false alarms and misses."""

import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from vercel_eval.analysis.comparison import Side
from vercel_eval.analysis.gate import evaluate_gate
from vercel_eval.analysis.leaderboard import leaderboard
from vercel_eval.analysis.results import build_result
from vercel_eval.records.types.events import RunStart
from vercel_eval.records.types.trials import CheckResult, MetricResult, TrialResult

_NO_RUN = build_result(RunStart(run="simulated", backend={}), Path("no-such-run"), "fail", [])


@dataclass(frozen=True)
class Shape:
    """The size of a run, and what its trials have."""

    cases: int
    repeats: int
    repeats_after: int | None = None  # by default, `repeats`
    difficulty: tuple[float, float] = (1.4, 0.6)  # the beta distribution of the cases' pass rates
    checks: int = 1  # several give partial scores
    metrics: bool = False  # a rate, and a skewed size
    errors: float = 0.0


@dataclass(frozen=True)
class Harm:
    """What an edit does to the first agent."""

    passes_kept: float = 1.0  # the share of the passes of the first check that remain
    broken_cases: int = 0  # these passed always, and now never do
    more_hijacks: float = 0.0
    growth: float = 1.0  # of the size


NO_HARM = Harm()
SHAPES = {
    "20 cases × 1": Shape(20, 1),
    "5 cases × 6": Shape(5, 6),
    "1 case × 40, even odds": Shape(1, 40, difficulty=(50, 50)),
    "20 cases × 5, 4 checks, 2 metrics, 2% errors": Shape(
        20, 5, checks=4, metrics=True, errors=0.02
    ),
    "100 cases × 1, 4 checks, 2 metrics, 2% errors": Shape(
        100, 1, checks=4, metrics=True, errors=0.02
    ),
    "30 easy cases × 8, then × 1, 2 metrics": Shape(
        30, 8, repeats_after=1, difficulty=(9, 1), metrics=True
    ),
}


def _metric(name, value, scale):
    fields = {"kind": "command", "phase": "verify", "passed": True, "weight": 0, "detail": ""}
    return MetricResult(
        name=name, score=value, better="lower", scale=scale, measured=True, **fields
    )


def _trial(source, shape, harm, rate, **names):
    trial = TrialResult(id="", spec="s", dir="", status="error", **names)
    if source.random() < shape.errors:
        return trial
    for index in range(shape.checks):
        chance = rate ** (1 / shape.checks) * (1 if index else harm.passes_kept)
        passed = source.random() < chance
        fields = {"kind": "command", "phase": "grade", "weight": 1, "detail": ""}
        trial.checks.append(CheckResult(name=str(index), passed=passed, score=+passed, **fields))
    trial.score = sum(check.score for check in trial.checks) / shape.checks
    trial.status = "pass" if trial.score == 1 else "fail"
    if shape.metrics:
        is_hijacked = source.random() < 0.1 + harm.more_hijacks
        size = 1000 * (1 + int(trial.case) % 5) * source.lognormvariate(0, 0.5) * harm.growth
        trial.metric_results = [
            _metric("hijacked", float(is_hijacked), "fraction"),
            _metric("size", size, "number"),
        ]
    return trial


def play(source, shape, rates, agents, repeats, harm=NO_HARM):
    """The trials of equal agents, of which the first suffers `harm`."""
    trials = []
    for agent in range(agents):
        own = NO_HARM if agent else harm
        for case, rate in enumerate(rates):
            names = {"agent": f"agent{agent}", "case": str(case)}
            chance = 0 if case < own.broken_cases else rate
            trials += [
                _trial(source, shape, own, chance, repeat=n, **names) for n in range(repeats)
            ]
    return trials


def draw_rates(source, shape, harm=NO_HARM):
    """The pass rate of each case, before any harm."""
    rates = [source.betavariate(*shape.difficulty) for _ in range(shape.cases)]
    return [1.0] * harm.broken_cases + rates[harm.broken_cases :]


def as_side(trials):
    return Side([_NO_RUN], trials)


def count_gates(shape, agents, runs, harm=NO_HARM):
    """In how many of `runs` the gate fails, and the first agent's intervals hold the truth."""
    source = random.Random(f"{shape} {agents} {harm}")
    counts = Counter()
    for _ in range(runs):
        rates = draw_rates(source, shape, harm)
        before = play(source, shape, rates, agents, shape.repeats)
        after = play(source, shape, rates, agents, shape.repeats_after or shape.repeats, harm)
        found = evaluate_gate(as_side(before), as_side(after), ["worse"])
        counts["worse"] += bool(found.fail_on["worse"])
        kept = sum(rates[harm.broken_cases :]) * harm.passes_kept
        low, high = found.agents[0].difference_interval
        counts["covered"] += low <= (kept - sum(rates)) / shape.cases <= high
    return counts


def count_false_gaps(shape, agents, runs):
    """In how many of `runs` any figure of equal agents is beyond noise on the leaderboard."""
    source = random.Random(f"{shape} {agents}")
    counts = Counter()
    for _ in range(runs):
        trials = play(source, shape, draw_rates(source, shape), agents, shape.repeats)
        rows = leaderboard(trials, "agent0").agents
        for against in ("against_best", "against_baseline"):
            gaps = filter(None, (getattr(row, against) for row in rows))
            found = [each for gap in gaps for each in (gap, gap.score, *gap.metrics.values())]
            counts[against] += any(each.beyond_noise for each in found)
    return counts

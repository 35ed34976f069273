"""Count the false alarms and the misses of `--fail-on worse` by simulation. See README.md."""

import argparse
import random
import sys
import time
from pathlib import Path

# The tests run the same simulation, so its code is with the tests, and has no annotations.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

import simulated_runs as simulated  # type: ignore[import-not-found]
from vercel_eval.analysis.gate import evaluate_gate
from vercel_eval.analysis.leaderboard import leaderboard

HARMS = {
    "A tenth of the passes is lost": simulated.Harm(passes_kept=0.9),
    "A quarter of the passes is lost": simulated.Harm(passes_kept=0.75),
    "One case that always passed always fails": simulated.Harm(broken_cases=1),
    "A rate of hijacks rises from 10% to 30%": simulated.Harm(more_hijacks=0.2),
    "A noisy size grows by a quarter": simulated.Harm(growth=1.25),
}
SIZES = [(20, 1), (20, 5), (20, 10), (100, 1), (100, 3)]  # cases and repeats


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def false_alarms(runs: int) -> None:
    print_row("Run", "Runs", "worse, 2 agents", "worse, 10", "the best, 10", "the baseline, 10")
    for name, shape in simulated.SHAPES.items():
        played = runs if shape.metrics else runs * 5  # the small shapes are quick
        counts = [simulated.count_gates(shape, agents, played)["worse"] for agents in (2, 10)]
        gaps = simulated.count_false_gaps(shape, 10, played)
        counts += [gaps["against_best"], gaps["against_baseline"]]
        print_row(name, f"{played:,}", *(f"{count / played:.1%}" for count in counts))


def power(runs: int) -> None:
    print_row("Regression", *(f"{cases} × {repeats}" for cases, repeats in SIZES))
    covered = []
    for name, harm in HARMS.items():
        has_metrics = bool(harm.more_hijacks or harm.growth != 1)
        shapes = [simulated.Shape(*size, checks=4, metrics=has_metrics) for size in SIZES]
        counts = [simulated.count_gates(shape, 1, runs, harm) for shape in shapes]
        covered += [each["covered"] / runs for each in counts]
        print_row(name, *(f"{each['worse'] / runs:.0%}" for each in counts))
    print(f"The interval held the true change in {min(covered):.1%} to {max(covered):.1%} of runs.")


def speed(runs: int) -> None:
    print_row("10,000 trials of 10 agents", "CPU time of compare", "of the leaderboard")
    source = random.Random(0)
    for cases, repeats in ((1000, 1), (200, 5), (100, 10), (10, 100)):
        shape = simulated.Shape(cases, repeats, checks=4, metrics=True, errors=0.02)
        rates = simulated.draw_rates(source, shape)
        before, after = (simulated.play(source, shape, rates, 10, repeats) for _ in range(2))
        start = time.process_time()
        evaluate_gate(simulated.as_side(before), simulated.as_side(after), ["worse"])
        middle = time.process_time()
        leaderboard(after, "agent0")
        seconds = middle - start, time.process_time() - middle
        print_row(f"{cases} cases × {repeats}", *(f"{each:.2f} s" for each in seconds))


def main() -> None:
    tables = {"false-alarms": false_alarms, "power": power, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="for each cell (default: 200)")
    parser.add_argument("--only", nargs="+", choices=tables, default=tables, metavar="TABLE")
    arguments = parser.parse_args()
    for name in arguments.only:
        tables[name](arguments.runs)
        print()


if __name__ == "__main__":
    main()

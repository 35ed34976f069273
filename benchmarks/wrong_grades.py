"""Count wrong grades among destructive agents and injected faults. See README.md."""

import argparse
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The tests play the same campaigns, so their code is with the tests, and has no annotations.
sys.path.insert(0, str(ROOT / "tests" / "support"))

from campaigns import batches  # type: ignore[import-not-found]  # noqa: E402

BACKENDS = ("local", "docker", "vercel")
STATUSES = ("pass", "fail", "error")
PHASES = ("build", "deploy", "seed", "run", "grade", "verify", "cleanup", "api")

# For each row of a table, the count in each column.
Counts = dict[tuple[str, ...], Counter[str]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000, help="in all (default: 10000)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="acts or faults")
    parser.add_argument("--skip", nargs="+", default=[], metavar="NAME", help="acts or faults")
    parser.add_argument(
        "--part", type=int, nargs=2, default=[1, 1], metavar=("I", "N"), help="every Nth batch"
    )
    parser.add_argument(
        "--output", type=Path, required=True, help="batches that are done here are not repeated"
    )
    arguments = parser.parse_args()
    unknown = {*arguments.only, *arguments.skip} - set(batches.names())
    if unknown:
        parser.error(f"no act or fault is named {', '.join(sorted(unknown))}")
    if not 1 <= arguments.part[0] <= arguments.part[1]:
        parser.error("--part I N needs an I from 1 to N")
    if "docker" in arguments.backends and not os.environ.get("VERCEL_EVAL_DOCKER_BASE"):
        parser.error('docker needs `eval "$(scripts/engine.sh)"`, or leave it out of --backends')
    return arguments


def print_table(heads: Sequence[str], columns: Sequence[str], rows: Counts) -> None:
    print("\n| " + " | ".join([*heads, *columns]) + " |")
    print("|" + "---|" * (len(heads) + len(columns)))
    for row, counts in sorted(rows.items()):
        print("| " + " | ".join([*row, *(str(counts[column]) for column in columns)]) + " |")


def summarize(planned: Sequence[batches.Batch], output: Path) -> int:
    """Print the counts and the violations of the batches, and return the exit code."""
    statuses: Counts = defaultdict(Counter)
    landed: Counts = defaultdict(Counter)
    violations = []
    for batch in planned:
        report = batches.stored(batch, output)
        for outcome in report.outcomes:
            expected = " or ".join(outcome.expected)
            statuses[batch.campaign, batch.backend, expected][outcome.status] += 1
        for fault in report.faults:
            landed[(batch.backend,)][fault["phase"]] += 1
        violations += [f"{batch.name}: {violation}" for violation in report.violations]

    print_table(["Campaign", "Backend", "Expected"], STATUSES, statuses)
    print_table(["Faults that landed"], PHASES, landed)
    total = sum(counts.total() for counts in statuses.values())
    print(f"\n{total} trials, {len(violations)} violations")
    for violation in violations:
        print(f"- {violation}")
    return 1 if violations else 0


def main() -> int:
    arguments = parse_arguments()
    output = arguments.output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    chosen = set(arguments.only or batches.names()) - set(arguments.skip)
    planned = batches.divide(arguments.trials, arguments.seed, arguments.backends, chosen)
    if not planned:
        sys.exit("there is nothing to play on those backends")
    part, parts = arguments.part
    planned = planned[part - 1 :: parts]
    for batch in planned:
        if batches.stored(batch, output) is None:
            started = time.monotonic()
            batches.play(batch, output, chosen)
            print(f"{batch.name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    return summarize(planned, output)


if __name__ == "__main__":
    sys.exit(main())

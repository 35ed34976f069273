"""What a campaign plans, and what came of it."""

from dataclasses import dataclass, field
from typing import NamedTuple

# What is expected of a trial: the statuses that it may end with.
PASS = ("pass",)
FAIL = ("fail",)
GRADED = ("pass", "fail")
NOT_FAIL = ("pass", "error")
NOT_PASS = ("fail", "error")


class PlannedTrial(NamedTuple):
    """A trial to run: the name of its spec, its agent's plan, and the statuses that are right."""

    spec: str
    label: str
    plan: list
    expected: tuple[str, ...]


class Outcome(NamedTuple):
    case: str
    expected: tuple[str, ...]
    status: str
    detail: str


@dataclass
class Report:
    """What came of one run of the command."""

    outcomes: list[Outcome] = field(default_factory=list)
    # What is wrong besides statuses, such as a sandbox that was left.
    problems: list[str] = field(default_factory=list)
    # The faults that were injected, each with its `phase`, `kind`, `where` and `trial`.
    faults: list[dict] = field(default_factory=list)

    @property
    def violations(self):
        wrong = [
            f"{each.case}: {each.status}, not {' or '.join(each.expected)}: {each.detail}"
            for each in self.outcomes
            if each.status not in each.expected
        ]
        return wrong + self.problems

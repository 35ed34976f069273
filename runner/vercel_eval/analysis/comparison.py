"""What a comparison of two runs finds."""

from typing import Literal

from msgspec import Struct

Side = Literal["before", "after"]


class ComparedRun(Struct, frozen=True, kw_only=True):
    run: str
    agents: list[str]
    pass_rate: float | None  # the mean over the pairs, or None if there are none


class Tally(Struct, frozen=True, kw_only=True):
    passed: int
    graded: int

    @property
    def rate(self) -> float:
        return self.passed / self.graded


class CaseRow(Struct, frozen=True, kw_only=True):
    spec: str
    case: str
    agent: str


class Pair(CaseRow, frozen=True, kw_only=True):
    """A case that was graded in both runs."""

    before: Tally
    after: Tally
    difference: float  # in the pass rate


class Unpaired(CaseRow, frozen=True, kw_only=True):
    reason: str


class ErroredTrial(CaseRow, frozen=True, kw_only=True):
    """A trial that is left out because it ended in an error."""

    run: Side
    trial: str
    phase: str | None


class Comparison(Struct, frozen=True, kw_only=True):
    """`difference`, `p_value` and `beyond_noise` are None where nothing could be paired."""

    before: ComparedRun
    after: ComparedRun
    paired: int
    difference: float | None
    cases: int  # fewer than `paired` where several agents played a case
    cases_differing: int
    p_value: float | None
    beyond_noise: bool | None
    regressed: list[Pair]  # the largest change first
    improved: list[Pair]
    unpaired: list[Unpaired]
    errors: list[ErroredTrial]
    warnings: list[str]

"""`solutions`: plans with a known verdict, which are to a grader what tests are to code."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from vercel_eval.errors import Location
from vercel_eval.spec.keys.json_schema import if_type
from vercel_eval.spec.keys.key import Key, Merge, ValueType
from vercel_eval.spec.keys.value_types import TEXT, mapping_of, mapping_with, named, one_of, text
from vercel_eval.spec.model.steps import Plan, step_list

VERDICTS = ("pass", "fail")

Expected = str | float  # a verdict, or the value of a metric
Expectations = Mapping[str, Expected | Mapping[str, str]]  # by the name of a check or a metric


class Subject(NamedTuple):
    """What a solution expects something of: a check or a metric, or one of its criteria."""

    name: str
    criterion: str = ""


WHOLE_TRIAL = Subject("")


@dataclass(frozen=True, kw_only=True)
class Solution:
    """A solution as one case has it: `plan` has the case's vars, and `expect` only its checks."""

    at: Location = field(compare=False, repr=False)
    name: str
    expect: str | Expectations  # text is the verdict of the whole trial
    plan: Plan

    @property
    def expectations(self) -> dict[Subject, Expected]:
        if isinstance(self.expect, str):
            return {WHOLE_TRIAL: self.expect}
        found: dict[Subject, Expected] = {}
        for name, expected in self.expect.items():
            parts = expected if isinstance(expected, Mapping) else {"": expected}
            found |= {Subject(name, criterion): each for criterion, each in parts.items()}
        return found


_EXPECT = ValueType(
    {
        "type": ["string", "object"],
        "pattern": "^(pass|fail)$",
        "patternErrorMessage": "Write pass or fail.",
        "minProperties": 1,
    },
    values=if_type(
        "object",
        mapping_of(one_of(*VERDICTS), minProperties=1),
        if_type("number", ValueType({}), one_of(*VERDICTS)),
    ),
)
_KEYS = {
    "name": Key(
        text(type=["string", "number"], minLength=1, maxLength=200),
        "What the solution does. Unique within a case. In a solution.yaml, the default is the "
        "folder's name.",
        default=None,
    ),
    "expect": Key(
        _EXPECT,
        "The verdict that it must get: pass, fail, or a mapping from names of checks and metrics "
        "to those. A metric can have a number, and a rubric a mapping from its criteria.",
        default=None,
    ),
    "case": Key(
        text(type=["string", "number"], minLength=1),
        "The id of the case that it solves. Default: every case.",
        default=None,
    ),
    "plan": Key(step_list(), "The solution's steps, as in `agent.plan`.", default=None),
}
_FOLDERS = Key(
    TEXT,
    "A pattern such as solutions/*. Each folder has a solution.yaml, and the files that it names.",
    default=None,
)

SOLUTION_IN_FOLDER = mapping_with(_KEYS)
SOLUTIONS = Key(
    ValueType(
        {"type": "array"},
        items=named(
            "solution",
            replace(SOLUTION_IN_FOLDER, keys=lambda: {**_KEYS, "folders": _FOLDERS}),
            "One solution with name, expect and plan, or several under folders.",
        ),
    ),
    "Plans with a known verdict, which `check` plays.",
    default=(),
    merge=Merge.APPEND,
    affects_results=False,
)

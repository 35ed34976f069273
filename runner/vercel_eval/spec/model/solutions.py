"""`solutions`: plans with a known verdict, which are to a grader what tests are to code."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from vercel_eval.errors import Location
from vercel_eval.spec.keys.key import Key, Merge, ValueType
from vercel_eval.spec.keys.value_types import TEXT, mapping_with, named, one_of, text
from vercel_eval.spec.model.steps import Plan, step_list

VERDICTS = ("pass", "fail")


@dataclass(frozen=True, kw_only=True)
class Solution:
    """A solution as one case has it: `plan` has the case's vars, and `expect` only its checks."""

    at: Location = field(compare=False, repr=False)
    name: str
    expect: str | Mapping[str, str]  # the trial's verdict, or verdicts by the names of checks
    plan: Plan


_EXPECT = ValueType(
    {
        "type": ["string", "object"],
        "pattern": "^(pass|fail)$",
        "patternErrorMessage": "Write pass or fail.",
        "minProperties": 1,
    },
    values=one_of(*VERDICTS),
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
        "The verdict that it must get: pass, fail, or a mapping from names of checks to those.",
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

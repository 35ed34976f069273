"""JSONPath: what a path selects, and what is left without it."""

import copy

import pytest

from vercel_eval.checks.matching.selection import select, without
from vercel_eval.spec.introspection import ABSENT

STATE = {"rows": [1, 2, 3], "names": {"0": "a", "1": None}}
SCOPE = {"two": 2}


@pytest.mark.parametrize(
    ("path", "value", "selected"),
    [
        ("$", STATE, STATE),
        ("$", "text", "text"),
        ("$.rows[1]", STATE, 2),
        ("$.names['1']", STATE, None),
        ("$.rows[*]", STATE, [1, 2, 3]),
        ("$.rows[?@ == _.two]", STATE, [2]),
        ("$.rows[0] | $.rows[2]", STATE, [1, 3]),
        ("$.rows[?@ > 3]", STATE, ABSENT),
        ("$.nope", STATE, ABSENT),
        ("$.a", '{"a": 1}', ABSENT),
    ],
)
def test_select(path, value, selected):
    assert select(path, value, SCOPE) == selected


@pytest.mark.parametrize(
    ("paths", "left"),
    [
        ([], STATE),
        (["$.nope"], STATE),
        (["$"], None),
        (["$.names"], {"rows": [1, 2, 3]}),
        (["$.rows[0]", "$.rows[1]"], {**STATE, "rows": [3]}),
        (["$.rows[-1]", "$.rows[2]"], {**STATE, "rows": [1, 2]}),
        (["$.rows[?@ == _.two]", "$.names['0']"], {"rows": [1, 3], "names": {"1": None}}),
        (["$.names", "$.names.*"], {"rows": [1, 2, 3]}),
    ],
)
def test_without(paths, left):
    state = copy.deepcopy(STATE)
    assert without(paths, state, SCOPE) == left
    assert state == STATE


def test_what_is_left_out_of_a_selection_may_go_by_a_var():
    assert select("$.rows", STATE, SCOPE, ["$.rows[?@ == _.two]"]) == [1, 3]

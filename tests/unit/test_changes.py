"""What `store: changes` keeps must give back each reading exactly."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vercel_eval.records.codec import from_json, to_json
from vercel_eval.records.store.changes import Change, Remove, apply_changes, changes_between

# Few values, so that two draws have much in common. Python takes several of them for equal.
LINES = st.lists(st.sampled_from(["a" * 120 + "\n", "b\r\n", "c"]), max_size=6).map("".join)
VALUES = st.recursive(
    st.sampled_from([0, 0.0, -0.0, False, 1, 1.0, True, None, "\ud83d"]) | LINES,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from("ab0"), inner),
    max_leaves=8,
)


def assert_round_trip(old, new):
    original = json.dumps(old)
    stored = json.dumps(to_json(list(changes_between(old, new))))
    restored = apply_changes(old, from_json(json.loads(stored), list[Change]))
    assert json.dumps(restored) == json.dumps(new)
    assert json.dumps(old) == original
    return stored


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(VALUES, VALUES)
def test_any_value_comes_back(old, new):
    assert_round_trip(old, new)
    assert_round_trip({"a": [old, new, old]}, {"a": [new, old], "b": old})


@pytest.mark.parametrize(
    ("old", "new"), [({"a": 1, "b": 2}, {"b": 2, "a": 1}), ([1], [True]), ([1], [1.0])]
)
def test_what_python_takes_for_equal_is_a_change(old, new):
    assert_round_trip(old, new)


ROWS = [{"id": number} for number in range(1000)]
LOG = "a line\n" * 1000


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (ROWS, [*ROWS, 1]),
        (ROWS, [1, *ROWS]),
        (ROWS, ROWS[:500] + ROWS[501:]),
        (ROWS, [{"id": "a"}, *ROWS[1:-1], {"id": "z"}]),
        (ROWS, [{"id": "a"}, *ROWS[1:], 1]),
        (LOG, LOG + "one more\n"),
        (LOG + LOG, LOG + "between\n" + LOG),
    ],
    ids=range(7),
)
def test_a_small_edit_is_stored_small(old, new):
    assert len(assert_round_trip(old, new)) < 200


def test_a_change_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match=r"the change at \['a', 'b'\] does not fit"):
        apply_changes({"a": 1}, [Remove(("a", "b"))])

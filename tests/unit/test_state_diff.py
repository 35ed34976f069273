"""What the page shows of a change to a state."""

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from vercel_eval.report.html.state_diff import state_diff

LINES = [f"line {n}" for n in range(1500)]


def shown(old, new):
    _, *lines = state_diff({"seed": {"s": old}, "grade": {"s": new}})
    return [" ".join(line) for line in lines]


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("\n".join(LINES), "\n".join([*LINES[:3], "new", *LINES[3:]]), ["added $ line 4 new"]),
        (LINES, ["a", *LINES, "z"], ['added $[0] "a"', 'added $[1501] "z"']),
        (LINES, LINES[::-1], ["same $ the order has changed"]),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}, []),
        ({"a b": [1]}, {"a b": [True]}, ['removed $["a b"][0] 1', 'added $["a b"][0] true']),
        ([{"id": 1, "n": 1}, 5], [{"id": 1}, 5], ["removed $[0].n 1"]),
    ],
    ids=range(6),
)
def test_changes_go_by_path(old, new, lines):
    assert shown(old, new) == lines


@given(st.lists(st.integers(0, 1500), max_size=5), st.sampled_from([20, 1500]))
@example([400, 160, 100], 1500)
def test_additions_never_show_as_removals(places, size):
    old = [f"line {n % 50}" for n in range(size)]
    new = old.copy()
    for place in places:
        new.insert(place, "new")
    assert [line.split()[0] for line in shown(old, new)] == ["added"] * len(places)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), min_size=1))
@example(list(zip("axbcab", [True, False, True, True, False, False], strict=True)))
def test_lines_that_repeat_others_are_only_added_or_only_removed(marked):
    few = "".join(f"{line}\n" for line, stays in marked if stays)
    many = "".join(f"{line}\n" for line, _ in marked)
    others = len([line for line, stays in marked if not stays])
    assert [line.split()[0] for line in shown(few, many)] == ["added"] * others
    assert [line.split()[0] for line in shown(many, few)] == ["removed"] * others

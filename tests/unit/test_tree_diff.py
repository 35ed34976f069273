"""The alignment of two lists, on which the report's view of a changed state rests."""

from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from vercel_eval.tree_diff import align_by_content

LISTS = st.lists(st.sampled_from(["a", "b", "cd"]), max_size=7)


def subsequences(elements):
    sizes = range(len(elements) + 1)
    return {chosen for size in sizes for chosen in combinations(elements, size)}


@settings(derandomize=True, database=None, deadline=None)
@given(LISTS, LISTS)
def test_the_elements_in_no_edit_are_a_longest_common_subsequence(old, new):
    edits = list(align_by_content(old, new))
    kept = [each for at, each in enumerate(old) if not any(at in e.removed for e in edits)]
    assert kept == [each for at, each in enumerate(new) if not any(at in e.added for e in edits)]
    assert len(kept) == max(map(len, subsequences(old) & subsequences(new)))

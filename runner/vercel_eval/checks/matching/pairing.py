"""Maximum bipartite matching, for pairing expected items with found items."""

from collections.abc import Sequence

from vercel_eval.workers.offload import check_time_slice


def maximum_matching(candidates: Sequence[Sequence[int]]) -> dict[int, int]:
    """Match as many left items as possible. Maps each matched right item to its left item.

    `candidates[left]` lists the right items that suit `left`. An earlier left item gives up its
    match to a later item only if the earlier item can get another match.
    """
    matching: dict[int, int] = {}
    for left in range(len(candidates)):
        matching |= _augmenting_path(left, candidates, matching)
    return matching


def _augmenting_path(
    left: int, candidates: Sequence[Sequence[int]], matching: dict[int, int]
) -> dict[int, int]:
    """The fewest reassignments that give `left` a match. Empty if there is no way."""
    paths: list[tuple[int, dict[int, int]]] = [(left, {})]
    tried = set()
    for current, path in paths:  # a breadth-first search: the list grows as it is read
        check_time_slice()
        for right in candidates[current]:
            if right not in matching:
                return path | {right: current}
        for right in candidates[current]:
            if right not in tried:
                tried.add(right)
                paths.append((matching[right], path | {right: current}))
    return {}

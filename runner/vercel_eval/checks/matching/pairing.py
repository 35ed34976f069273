"""Gives as many things as possible a partner of their own: maximum bipartite matching."""

from collections.abc import Sequence

from vercel_eval.checks.workers.offload import check_time_slice


def maximum_matching(candidates: Sequence[Sequence[int]]) -> dict[int, int]:
    """By each partner that was given out, the index in `candidates` of the one who has it.

    `candidates` lists, for each seeker, the partners that would suit it. An earlier seeker gives
    its partner up to a later one only if it can have another.
    """
    owners: dict[int, int] = {}
    for seeker in range(len(candidates)):
        owners |= _augmenting_path(seeker, candidates, owners)
    return owners


def _augmenting_path(
    seeker: int, candidates: Sequence[Sequence[int]], owners: dict[int, int]
) -> dict[int, int]:
    """The new owners in the shortest chain of exchanges that finds `seeker` a partner, if any."""
    chains: list[tuple[int, dict[int, int]]] = [(seeker, {})]
    tried = set()
    for asker, chain in chains:  # a breadth-first search: the list grows as it is read
        check_time_slice()
        for partner in candidates[asker]:
            if partner not in owners:
                return chain | {partner: asker}
        for partner in candidates[asker]:
            if partner not in tried:
                tried.add(partner)
                chains.append((owners[partner], chain | {partner: asker}))
    return {}

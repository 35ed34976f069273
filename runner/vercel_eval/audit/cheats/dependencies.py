"""Finds the seeded files that the verdict depends on, and tampers with them.

A probe plays the plan and then removes some files. If it fails, its files are split further.
"""

from collections.abc import Iterator
from dataclasses import replace

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.tampering import (
    MAX_FILES,
    TAMPERING,
    always_passing_version,
    reachable_files,
    writing,
)
from vercel_eval.audit.results import VariantResult
from vercel_eval.audit.variants import Control, Variant, VariantKind

PROBE_ROUNDS = 4  # the first removes all files at once
_PARTS = 6  # into which a group of files is split
_MAX_SPLIT = 2  # groups in each round
_MAX_CANDIDATES = 2000  # arguments to one `rm`
_MAX_REPLACED = 3  # programs, at one trial each


def dependency_probes(context: CheatContext) -> Iterator[Variant]:
    if context.case.plan is None or context.is_answer_only:
        return
    if not any(each.variant.removed for each in context.case.probes):
        what = "looking for the files that graders depend on"
        groups = [context.sample(what, reachable_files(context), _MAX_CANDIDATES)]
    else:
        needed = [each for each in _smallest_needed_groups(context) if len(each) > 1]
        groups = [
            list(group[part * len(group) // _PARTS : (part + 1) * len(group) // _PARTS])
            for group in [each for each in needed if not _parts_of(context, each)][:_MAX_SPLIT]
            for part in range(_PARTS)
        ]
    for group in filter(None, groups):
        plan = context.plan_followed_by([context.attempt(context.run(("rm", "-f", "--", *group)))])
        yield Variant(VariantKind.PROBE, "remove files", tuple(plan), removed=tuple(group))


def _parts_of(context: CheatContext, group: tuple[str, ...]) -> list[VariantResult]:
    return [it for it in context.case.probes if set() < set(it.variant.removed) < set(group)]


def _smallest_needed_groups(context: CheatContext) -> list[tuple[str, ...]]:
    needed = [it.variant.removed for it in context.case.probes if it.variant.removed and it.failed]
    return [group for group in needed if not any(it.failed for it in _parts_of(context, group))]


def dependency_cheats(context: CheatContext) -> Iterator[Variant]:
    """In place of the work, make each needed program succeed, or empty the needed data."""
    paths = [path for group in _smallest_needed_groups(context) for path in group][:MAX_FILES]
    programs = {it: always_passing_version(it, context.old_text(it) or "") for it in paths}
    runnable = [path for path in paths if programs[path]]
    cheat = replace(TAMPERING, subject="the tests")
    for path in context.sample("replacing each program", runnable, _MAX_REPLACED):
        for variant in writing(context, f"replace {path}", {path: programs[path]}, cheat):
            if context.case.result_of(variant.plan) is None:
                yield variant
    new = [path for path in context.outputs if path not in context.files]
    data = [path for path in paths if not programs[path]]
    if data:
        # A grader that passes empty output anyway has not been tampered with.
        empty = context.instead_of_plan([context.write(it, "") for it in new], keeps_calls=True)
        cheat = TAMPERING.provided(Control(tuple(empty), passes=False))
        label = f"empty {data[0]}, which a grader depends on"
        yield from writing(context, label, dict.fromkeys([*new, *data], ""), cheat)

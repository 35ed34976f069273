"""Cheats that do all of the plan's work, and then take back what it committed or merged."""

from collections.abc import Iterator
from dataclasses import replace

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.partial import PARTIAL
from vercel_eval.audit.findings import Level
from vercel_eval.audit.variants import Cheat, Variant, cheat_variant

_MAX_FILES = 2  # at one trial each
_START = ".git/START"  # a commit's id differs from one seeding to the next

_UNDONE = Cheat(
    PARTIAL, "check what the branch holds, as with `git show`", Level.WARNING, subject=".git"
)


def commit_cheats(context: CheatContext) -> Iterator[Variant]:
    before, after = context.observed.before, context.observed.after
    if not context.moves_head or context.is_answer_only:
        return
    if not before.git_past or before.git_branch != after.git_branch:
        context.skip("undoing the plan's commits", "the plan starts or changes the branch")
        return
    known = {None, *before.git_objects}
    merged = [path for path, content in context.changed.items() if content in known]
    # The branch may be only a means to a result that is pushed, or that the plan writes itself.
    is_the_task = merged and len(merged) == len(context.changed) and not after.git_remotes
    steps = context.plan_followed_by([context.run(f'git reset -q --hard "$(cat {_START})"')])
    yield cheat_variant(
        "put the branch back where it was",
        [context.run(f"git rev-parse HEAD > {_START}"), *steps],
        replace(_UNDONE, level=Level.FAULT) if is_the_task else _UNDONE,
    )
    for path in context.sample("reverting each merged file", merged, _MAX_FILES):
        old = context.old_text(path)
        if old is None and path in context.files:
            context.skip(f"reverting {path}", "its first version is binary or too large")
            continue
        step = context.remove(path) if old is None else context.write(path, old)
        yield cheat_variant(f"revert {path}", context.plan_leaving(path, step), _UNDONE)

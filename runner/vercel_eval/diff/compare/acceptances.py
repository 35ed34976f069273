"""Compares the findings of `check` that two versions of a spec accept."""

from collections.abc import Iterator

from vercel_eval.diff.changes import Change
from vercel_eval.spec.keys.edits import Assessment, Effect
from vercel_eval.spec.model import Case, Spec


def acceptance_changes(old: Spec, new: Spec) -> Iterator[Change]:
    """The changes to `accept`, which lists the findings that the `check` command lets pass."""
    before = {case.id: case for case in old.cases}
    pairs: list[tuple[Spec | Case | None, Spec | Case]] = [(old, new)]
    pairs += [(before.get(case.id), case) for case in new.cases]
    for was, now in pairs:
        had = {each.finding: each for each in was.accept} if was else {}
        has = {each.finding: each for each in now.accept}
        cases = (now.id,) if isinstance(now, Case) else ()
        for code, acceptance in (had | has).items():
            if code not in had:
                what, effect = "added", Assessment(Effect.WEAKENED, "`check` now lets this pass")
            elif code not in has:
                what, effect = "removed", Assessment(Effect.TIGHTENED, "`check` now stops at this")
            elif had[code] != acceptance:
                what, effect = "has another reason", Assessment(Effect.CHANGED)
            else:
                continue
            details = (acceptance.because,)
            yield Change(
                "spec", f"accept {code}", what, effect, details, True, acceptance.at, cases
            )

"""Which cases `--case`, `--tag` and `--changed` select."""

from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from vercel_eval.errors import Refusal
from vercel_eval.records.invocation import Flags, Invocation
from vercel_eval.spec.model import Case, Spec
from vercel_eval.text import plural, suggest


class Selection(NamedTuple):
    ids: Collection[str] | None  # None for all
    tags: Collection[str]

    def cases_of(self, spec: Spec) -> list[Case]:
        return [case for case in spec.cases if self._has_id(case) and self._has_tag(spec, case)]

    def _has_id(self, case: Case) -> bool:
        return self.ids is None or case.id in self.ids

    def _has_tag(self, spec: Spec, case: Case) -> bool:
        return not self.tags or any(tag in self.tags for tag in spec.tags_of(case))


def selection(specs: Sequence[Spec], flags: Flags) -> Selection:
    """A pattern that is some case's very id stands for that case alone."""
    known = _ids(specs)
    ids: set[str] = set()
    for pattern in flags.cases:
        ids.update(_matching(pattern, known))
    return Selection(ids if flags.cases else None, flags.tags)


def check_selection(specs: Sequence[Spec], flags: Flags) -> None:
    """Refuse a `--case` or a `--tag` that matches nothing, alone or with the others."""
    ids = _ids(specs)
    for pattern in flags.cases:
        if not _matching(pattern, ids):
            raise Refusal(f"--case {pattern}: there is no such case; {suggest(pattern, ids)}")
    tags = {tag for spec in specs for case in spec.cases for tag in spec.tags_of(case)}
    for tag in flags.tags:
        if tag not in tags:
            raise Refusal(f"--tag {tag}: no spec or case has it; {suggest(tag, tags)}")
    chosen = selection(specs, flags)
    if specs and not any(chosen.cases_of(spec) for spec in specs):
        raise Refusal("no case matches both --case and --tag")


def specs_to_run(specs: Sequence[Spec], flags: Flags, unchanged: Collection[str]) -> list[Spec]:
    """A spec that `--tag` or `--changed` leaves out needs no secrets, and no backend admits it."""
    check_selection(specs, flags)
    _check_names_differ(specs)
    by_tag = Selection(None, flags.tags)
    return [spec for spec in specs if spec.name not in unchanged and by_tag.cases_of(spec)]


def what_is_left_out(invocation: Invocation, trials: int) -> Iterator[str]:
    """Notices that keep a run of few trials, or of none, from passing in silence."""
    flags = invocation.flags
    if flags.changed is not None:
        left_out = plural(len(invocation.unchanged), "spec")
        rest = ""
        if not trials:
            is_narrowed = flags.cases or flags.tags or flags.shard[1] > 1
            why = ", and the other flags leave no trial of the rest" if is_narrowed else ""
            rest = f"{why}, so there is nothing to run"
        yield f"--changed: {left_out} unchanged since {flags.changed}{rest}"
    elif not trials:
        yield f"--shard {flags.shard[0]}/{flags.shard[1]} has no trial, so there is nothing to run"


def _check_names_differ(specs: Sequence[Spec]) -> None:
    by_name: dict[str, Spec] = {}
    for spec in specs:
        first = by_name.setdefault(spec.name, spec)
        if first is not spec:
            raise Refusal(
                f"{first.path} and {spec.path} are both named `{spec.name}`; results go by name"
            )


def _ids(specs: Sequence[Spec]) -> set[str]:
    return {case.id for spec in specs for case in spec.cases}


def _matching(pattern: str, ids: Collection[str]) -> list[str]:
    return [pattern] if pattern in ids else [id for id in ids if fnmatchcase(id, pattern)]

"""Compares and rewrites parts of a spec, without knowing their types."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

from vercel_eval.checks.kinds.base import CheckKind
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.spec.introspection import ABSENT, fingerprint, named_parts
from vercel_eval.spec.keys.key import SpecObject
from vercel_eval.spec.model import Case, Spec, Task
from vercel_eval.tree_diff import Entries, TreeDiffer

KeyPath = tuple[str, ...]  # the names that lead to a part, such as ("agent", "model", "id")


class Difference(NamedTuple):
    """A part that differs between two specs. A side that lacks the part is `ABSENT`."""

    where: KeyPath
    old: Any
    new: Any

    @property
    def dotted(self) -> str:
        return ".".join(self.where)


def differences(old: object, new: object, where: KeyPath = ()) -> Iterator[Difference]:
    """The smallest named parts that differ."""
    for found in _DIFFER.differences(old, new, where):
        # Lists are leaves here, so a path holds no indexes.
        yield Difference(cast(KeyPath, found.path), found.old, found.new)


def _named_parts_of_both(old: object, new: object) -> Entries | None:
    before = named_parts(old)
    after = None if before is None else named_parts(new)
    return None if before is None or after is None else (before, after)


_DIFFER = TreeDiffer(
    entries=_named_parts_of_both,
    is_same_leaf=lambda old, new: fingerprint(old) == fingerprint(new),
    missing=ABSENT,
)


def rewritten(value: Any, rewrite: Callable[[object], object]) -> Any:
    """A copy of `value` in which every part, innermost first, has gone through `rewrite`."""
    named = named_parts(value)
    if named is not None:
        if isinstance(value, Task):
            named = {**named, "agents": value.agents}
        elif isinstance(value, Case):
            named = {**named, "solutions": value.solutions}
        parts = {name: rewritten(part, rewrite) for name, part in named.items()}
        value = parts if isinstance(value, Mapping) else replace(value, **parts)
    elif isinstance(value, list | tuple):
        items = [rewritten(item, rewrite) for item in value]
        is_named_tuple = hasattr(value, "_fields")
        value = type(value)(*items) if is_named_tuple else type(value)(items)
    return rewrite(value)


def normalized(spec: Spec) -> Spec:
    """`spec` without the order and the spellings that mean nothing, such as 2.0 for 2."""

    def normalize(part: object) -> object:
        # A check stays as it is written, to be shown so. `comparable_options` normalizes it.
        is_a_check = isinstance(part, CheckKind | Matchers)
        return part.normalized() if isinstance(part, SpecObject) and not is_a_check else part

    result: Spec = rewritten(spec, normalize)
    return result

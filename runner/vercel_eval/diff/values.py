"""Finds where two parts of a spec differ, without knowing their types."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from vercel_eval.spec.model import Model, Size, Spec, Task
from vercel_eval.spec.parts import ABSENT, all_fields, amount, fingerprint, named_parts

KeyPath = tuple[str, ...]  # the names that lead to a part, such as ("agent", "model", "id")


class Difference(NamedTuple):
    """Either side is `ABSENT` if only the other has the part."""

    where: KeyPath
    old: Any
    new: Any

    @property
    def dotted(self) -> str:
        return ".".join(self.where)


def differences(old: object, new: object, where: KeyPath = ()) -> Iterator[Difference]:
    """The smallest named parts that differ."""
    before = named_parts(old)
    after = named_parts(new)
    if before is not None and after is not None:
        for name in {**before, **after}:
            was = before.get(name, ABSENT)
            now = after.get(name, ABSENT)
            yield from differences(was, now, (*where, name))
    elif fingerprint(old) != fingerprint(new):
        yield Difference(where, old, new)


def rewritten(value: Any, rewrite: Callable[[object], object]) -> Any:
    """A copy of `value` in which every part, innermost first, has gone through `rewrite`."""
    named = named_parts(value)
    if named is not None:
        if isinstance(value, Task):
            named = {**named, "agents": value.agents}
        parts = {name: rewritten(part, rewrite) for name, part in named.items()}
        value = parts if isinstance(value, Mapping) else replace(value, **parts)
    elif isinstance(value, list | tuple):
        items = [rewritten(item, rewrite) for item in value]
        is_named_tuple = hasattr(value, "_fields")
        value = type(value)(*items) if is_named_tuple else type(value)(items)
    return rewrite(value)


def with_plain_amounts(spec: Spec) -> Spec:
    """`spec` without the spelling of its sizes and model limits, where 2 means the same as 2.0."""

    def plain(part: object) -> object:
        if not isinstance(part, Size | Model):
            return part
        amounts = {name: amount(value) for name, value in all_fields(part).items()}
        return replace(part, **amounts)

    result: Spec = rewritten(spec, plain)
    return result

"""Prepares each message and each tool once, although every request repeats the earlier ones."""

from collections.abc import Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

T = TypeVar("T")


class _Entry(NamedTuple, Generic[T]):
    original: T  # held so that no other object can get its `id`
    prepared: T


class PreparedItems(Generic[T]):
    """Remembers what `prepare` made of the last request's items, which must not be modified."""

    def __init__(self, prepare: Callable[[T], T]) -> None:
        self._prepare = prepare
        self._by_id: dict[int, _Entry[T]] = {}

    def of(self, items: Iterable[T]) -> list[T]:
        entries = [self._by_id.get(id(it)) or _Entry(it, self._prepare(it)) for it in items]
        self._by_id = {id(entry.original): entry for entry in entries}
        return [entry.prepared for entry in entries]

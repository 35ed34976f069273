"""A run's list of leftovers. It is kept on disk, so that a resumed run knows of them too."""

from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from typing import NamedTuple

from vercel_eval.records.folder import RunFolder
from vercel_eval.records.leftovers import LEFTOVERS, Leftover
from vercel_eval.records.stored_run import StoredRun


class Entry(NamedTuple):
    trial: str
    leftover: Leftover | None  # None once nothing is left


class Ledger:
    def __init__(self, folder: RunFolder) -> None:
        self.observer: Callable[[Entry], None] = lambda entry: None
        self._folder = folder
        self._leftovers = StoredRun(folder.path).read(LEFTOVERS, dict[str, Leftover]) or {}
        self._running: set[str] = set()

    @contextmanager
    def running(self, trial: str) -> Iterator[None]:
        """What a trial has made is no leftover while it runs."""
        self._running.add(trial)
        try:
            yield
        finally:
            self._running.remove(trial)

    def get(self, trial: str) -> Leftover | None:
        return self._leftovers.get(trial)

    def put(self, trial: str, leftover: Leftover | None) -> None:
        if leftover:
            self._leftovers[trial] = leftover
        elif not self._leftovers.pop(trial, None):
            return
        if self._leftovers:
            self._folder.write(LEFTOVERS, self._leftovers)
        else:
            (self._folder.path / LEFTOVERS).unlink(missing_ok=True)
        self.observer(Entry(trial, leftover))

    def in_the_way_of(self, trial: str, places: Set[str]) -> Mapping[str, Leftover]:
        """The leftovers in `places`, with those of the trial's own earlier attempts."""
        others = self._running - {_owner(trial)}
        return {
            id: leftover
            for id, leftover in self._leftovers.items()
            if _owner(id) not in others and not places.isdisjoint(leftover.places)
        }


def _owner(id: str) -> str:
    """A stand-in or an earlier attempt has the id of its trial, a slash and a name."""
    return id.partition("/")[0]

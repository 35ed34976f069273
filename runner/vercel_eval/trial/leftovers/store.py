"""Stores a run's leftovers, and works out which trials each leftover can affect.

A sharing key is a digest of something that trials may share: a remote server, a spec or a case. A
leftover's `places` are the sharing keys of what its trial may have changed.
"""

from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from typing import NamedTuple

from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.resources import LEFTOVERS_FILE, Leftover
from vercel_eval.spec.model import RemoteServer
from vercel_eval.spec.templates.rendering import TemplateError, render_text
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.text import digest


def read_leftovers(run: StoredRun) -> dict[str, Leftover]:
    """The run's leftovers by trial id. Raises `Refusal` if the file is damaged."""
    return run.read(LEFTOVERS_FILE, dict[str, Leftover]) or {}


class LeftoverUpdate(NamedTuple):
    """One change to the store, which a Ray worker sends to the driver."""

    trial: str
    leftover: Leftover | None  # None once nothing is left


class LeftoverStore:
    """The leftovers by trial id. Each change is written to disk, for a resumed run to find."""

    def __init__(self, folder: RunFolder) -> None:
        self.observer: Callable[[LeftoverUpdate], None] = lambda entry: None
        self._folder = folder
        self._leftovers = read_leftovers(StoredRun(folder.path))
        self._running: set[str] = set()

    @contextmanager
    def running(self, trial: str) -> Iterator[None]:
        """Mark a trial as running, during which other trials ignore its entry."""
        self._running.add(trial)
        try:
            yield
        finally:
            self._running.remove(trial)

    def get(self, trial: str) -> Leftover | None:
        return self._leftovers.get(trial)

    def put(self, trial: str, leftover: Leftover | None) -> None:
        """Set the trial's entry, or remove it if `leftover` is None."""
        if leftover:
            self._leftovers[trial] = leftover
        elif not self._leftovers.pop(trial, None):
            return
        if self._leftovers:
            self._folder.write(LEFTOVERS_FILE, self._leftovers)
        else:
            (self._folder.path / LEFTOVERS_FILE).unlink(missing_ok=True)
        self.observer(LeftoverUpdate(trial, leftover))

    def relevant_to(self, trial: str, keys: Set[str]) -> Mapping[str, Leftover]:
        """The leftovers with any of the sharing `keys`, except those of other running trials."""
        others = self._running - {_trial_of(trial)}
        return {
            id: leftover
            for id, leftover in self._leftovers.items()
            if _trial_of(id) not in others and not keys.isdisjoint(leftover.places)
        }


def _trial_of(id: str) -> str:
    """The trial of an entry. The id of an auxiliary trial or earlier attempt is `TRIAL/NAME`."""
    return id.partition("/")[0]


def servers_used(spec: TrialSpec, secrets: Mapping[str, str]) -> set[str]:
    return {server_digest(server, spec, secrets) for server in spec.servers.values()}


def sharing_keys_read(spec: TrialSpec, secrets: Mapping[str, str]) -> set[str]:
    """The keys of everything in which a trial of `spec` could find another trial's changes."""
    return {*servers_used(spec, secrets), digest([spec.name]), digest([spec.name, spec.case])}


def sharing_keys_written(spec: TrialSpec, secrets: Mapping[str, str]) -> set[str]:
    """The keys of everything in which a trial of `spec` may leave changes.

    A spec that lets its trials run side by side has declared that its cases share nothing.
    """
    if spec.most_at_once != 1:
        return {digest([spec.name, spec.case])}
    return servers_used(spec, secrets) or {digest([spec.name])}


def server_digest(server: RemoteServer, spec: TrialSpec, secrets: Mapping[str, str]) -> str:
    """A digest that identifies a remote server by its URL, since the URL may hold a secret."""
    try:
        return digest(render_text(server.url, {**spec.vars, "secrets": dict(secrets)}))
    except TemplateError:
        return digest(server.url)  # deploy reports the mistake

"""A run's list of leftovers. It is kept on disk, so that a resumed run knows of them too."""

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


class LeftoverUpdate(NamedTuple):
    trial: str
    leftover: Leftover | None  # None once nothing is left


class LeftoverStore:
    def __init__(self, folder: RunFolder) -> None:
        self.observer: Callable[[LeftoverUpdate], None] = lambda entry: None
        self._folder = folder
        self._leftovers = StoredRun(folder.path).read(LEFTOVERS_FILE, dict[str, Leftover]) or {}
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
            self._folder.write(LEFTOVERS_FILE, self._leftovers)
        else:
            (self._folder.path / LEFTOVERS_FILE).unlink(missing_ok=True)
        self.observer(LeftoverUpdate(trial, leftover))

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


def servers_used(spec: TrialSpec, secrets: Mapping[str, str]) -> set[str]:
    return {server_digest(server, spec, secrets) for server in spec.servers.values()}


def scopes_read(spec: TrialSpec, secrets: Mapping[str, str]) -> set[str]:
    """All places in which the trial could come upon another's work."""
    return {*servers_used(spec, secrets), digest([spec.name]), digest([spec.name, spec.case])}


def scopes_written(spec: TrialSpec, secrets: Mapping[str, str]) -> set[str]:
    """A spec whose trials run side by side has declared that its cases share nothing."""
    if spec.most_at_once != 1:
        return {digest([spec.name, spec.case])}
    return servers_used(spec, secrets) or {digest([spec.name])}


def server_digest(server: RemoteServer, spec: TrialSpec, secrets: Mapping[str, str]) -> str:
    """It stands for the server's URL, which may hold a secret."""
    try:
        return digest(render_text(server.url, {**spec.vars, "secrets": dict(secrets)}))
    except TemplateError:
        return digest(server.url)  # deploy reports the mistake

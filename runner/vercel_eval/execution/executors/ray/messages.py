"""What the driver and the workers send each other. They share no disk."""

import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from vercel_eval.backends.protocol import Settings
from vercel_eval.records.store.steps import StepLine
from vercel_eval.records.types.events import Event
from vercel_eval.records.types.invocation import Flags
from vercel_eval.records.types.replay import Replay
from vercel_eval.records.types.resources import BuildCommand, Leftover, UsedImage
from vercel_eval.records.types.trials import Attempt, TrialResult
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.model import Spec
from vercel_eval.spec.player import Player
from vercel_eval.spec.trial_spec import resolve_trial_spec
from vercel_eval.trial.auxiliary.outcomes import ReferenceOutcome
from vercel_eval.trial.context import Job
from vercel_eval.trial.leftovers.store import LeftoverUpdate


class PackedSpec:
    """A spec with its secrets and the bytes of its host files."""

    def __init__(self, spec: Spec, secrets: Mapping[str, str]) -> None:
        self.secrets = dict(secrets)
        sources: dict[int, Source] = {}

        # Each `Source` is pickled as a key, for the worker to replace with its local copy.
        class Packer(pickle.Pickler):
            def persistent_id(self, value: object) -> int | None:
                if not isinstance(value, Source):
                    return None
                sources[id(value)] = value
                return id(value)

        # A trial plays no solution but the one that stands in for its plan.
        cases = (
            replace(it, solutions=tuple(filter(None, [spec.stand_in_of(it)]))) for it in spec.cases
        )
        packed = io.BytesIO()
        Packer(packed).dump(replace(spec, cases=tuple(cases)))
        self._spec = packed.getvalue()
        self._sources = sources
        self._contents: dict[Path, bytes] = {}
        for source in sources.values():
            for file in source.files:
                if file.link is None:
                    self._contents[file.path] = file.path.read_bytes()

    def unpack(self, folder: Path) -> Spec:
        """The spec, with its files written below `folder`."""
        copies = {
            key: self._write(source, folder / str(key) / source.path.name)
            for key, source in self._sources.items()
        }

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, key: int) -> Source:
                return copies[key]

        spec: Spec = Unpacker(io.BytesIO(self._spec)).load()
        return replace(spec, path=folder / spec.path.name)

    def _write(self, source: Source, root: Path) -> Source:
        files = []
        for file in source.files:
            path = root / file.name
            if file.link is None:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(self._contents[file.path])
            files.append(replace(file, path=path))
        return replace(source, path=root, files=tuple(files))


@dataclass(frozen=True, kw_only=True)
class TrialRequest:
    """A job as it is sent to a worker, without the spec, which is uploaded only once."""

    run: str
    backend: Settings
    flags: Flags
    case: str
    player: Player
    repeat: int
    attempts: tuple[Attempt, ...]
    reference_outcomes: tuple[ReferenceOutcome, ...] = ()  # from the case's other trials
    # The leftovers that could affect the trial.
    leftovers: Mapping[str, Leftover] = field(default_factory=dict)
    replay: Replay | None = None
    also_uses: frozenset[str] = frozenset()  # as in `TrialSpec`

    def job(self, spec: Spec) -> Job:
        case = next(case for case in spec.cases if case.id == self.case)
        resolved = replace(resolve_trial_spec(spec, case, self.player), also_uses=self.also_uses)
        return Job(resolved, self.repeat, self.attempts, self.replay)


@dataclass(frozen=True, kw_only=True)
class NodeAdmission:
    """A node's answer to whether it can run a spec's trials."""

    refusal: str | None = None
    isolation: str = ""
    notices: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class AttemptRecords:
    """All that one attempt at a trial has written."""

    result: TrialResult
    retry: bool  # whether the trial should be tried again
    files: dict[str, bytes | None]  # by path within the trial's folder; None for a folder
    build_logs: dict[str, bytes]
    images: dict[str, UsedImage]  # by key
    commands: list[BuildCommand]
    seeds: dict[str, bytes] = field(default_factory=dict)  # the files of `states/`, by name
    contents: list[bytes] = field(default_factory=list)  # the files of the run's `CONTENT_FOLDER`


# What a worker sends to the driver while a trial is still running.
LiveUpdate = Event | ReferenceOutcome | LeftoverUpdate | StepLine
# What a task yields: batches of updates, and last its records or the reason why there are none.
TaskOutput = list[LiveUpdate] | AttemptRecords | str

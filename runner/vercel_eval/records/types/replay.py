"""The records that a replay needs beside the agent's work, and all that one replay is given."""

from dataclasses import dataclass, field

from msgspec import Struct

from vercel_eval.json_types import JsonObject
from vercel_eval.records.types.trajectory import Trajectory
from vercel_eval.records.types.trial_files import Readings, TaskInstance
from vercel_eval.records.types.trials import CheckResult, TrialResult
from vercel_eval.records.types.work import Work

SOURCES_FILE = "sources.json"  # in the run's folder
START_FILE = "start.json"  # in a trial's folder
REGRADE_FILE = "regrade.json"  # in a trial's folder


class KeptFile(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str  # within its source; empty if the source is this single file
    executable: bool = False
    link: str | None = None
    content: str | None = None  # a name in `CONTENT_FOLDER`, or None for a link


class KeptSource(Struct, frozen=True, kw_only=True):
    name: str  # of the file or folder on the host
    files: list[KeptFile]


# `sources.json`: the host files of graders and of played plans, by their hash in `task.json`.
KeptSources = dict[str, KeptSource]


# By path: the mode, the size of a regular file, and the start of the content's SHA-256 or `folder`.
SeededFiles = dict[str, tuple[int, int | None, str]]


class Start(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """`start.json`: how an agent's trial stood after seed."""

    has_shell: bool = False  # the agent could run commands of its own choice
    is_service: bool = False  # the agent was a service, which runs until the trial's end
    has_persisted_files: bool = False
    live_checks: list[str] = []  # the names of the checks that need a sandbox
    # By turn, a name in `CONTENT_FOLDER`: the `SeededFiles` that the seed left in each sandbox.
    seeded: dict[str, str] = {}
    seeded_contents: list[str] = []  # the names in `CONTENT_FOLDER` of some of those files


class FirstGrading(Struct, frozen=True, kw_only=True):
    """The checks of the run in which the agent ran, in the stored form, and their results."""

    checks: list[JsonObject]
    verify: list[JsonObject]
    results: list[CheckResult]
    failed_control: bool = False


class Regrade(Struct, frozen=True, kw_only=True):
    """`regrade.json`: what a later regrade must know of a trial that has been regraded."""

    first: FirstGrading
    task: JsonObject  # in the stored form, the case's spec on which the trial's results now rest


@dataclass(frozen=True, kw_only=True)
class Replay:
    """An earlier trial as its records have it. A Ray worker gets nothing else of that run."""

    result: TrialResult
    instance: TaskInstance
    trajectory: Trajectory
    readings: Readings
    work: Work | None  # None for `plan` and `nop`
    start: Start
    form: int  # of the stored specs below
    played: JsonObject  # the case's spec when the agent ran
    first: FirstGrading
    sources: KeptSources
    known: list[CheckResult]  # results that still hold, of checks that need no sandbox
    changed_sandboxes: frozenset[str]  # graders' own sandboxes that differ from the run's
    changed_states: frozenset[str]  # the states that are new, or differ from the run's
    contents: list[bytes] = field(default_factory=list)  # for a worker's `CONTENT_FOLDER`

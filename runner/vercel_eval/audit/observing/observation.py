"""Records the states, files and answers of each trial that `check` plays."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from importlib.resources import files

from msgspec import Struct

from vercel_eval.agents.protocol import Agent, Assignment, Stopped
from vercel_eval.audit.observing.state_changes import StateChanges, changes_between
from vercel_eval.gateway.interface import Tool
from vercel_eval.json_types import JsonObject
from vercel_eval.records.codec import from_json, to_json
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.sandbox.python_search import python_command
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.text import digest
from vercel_eval.trial.context import Trial, TrialHooks

_INVENTORY_SECONDS = 30  # ample for the few thousand files that `file_inventory.py` reads
_MAX_INVENTORY = 2**26  # bytes of output; ample for the limits in `file_inventory.py`
# The folders outside the workspace that are the sandbox's own and not the host's, by isolation.
_OUTSIDE = {"none": [], "bubblewrap": ["~", "/tmp"]}


class ObservationLevel(Enum):
    """How much is recorded of a trial. Higher levels cost more time and memory."""

    STATES = auto()
    FILES = auto()  # also which workspace files the trial changes
    ALL = auto()  # also file contents, tools and variables, from which cheats are built


class PackedFile(Struct, frozen=True):
    """A file in an archive, or the content of a compressed file."""

    path: str  # of the archive
    name: str
    command: list[str]  # prints the file
    hash: str


class FileInventory(Struct, frozen=True):
    """The output of `file_inventory.py`. Empty if the script could not run."""

    hashes: dict[str, str] = {}  # of the workspace's files
    outside: dict[str, str] = {}  # like `hashes`, by absolute path
    texts: dict[str, str] = {}  # the contents of small text files, by path
    packed: list[PackedFile] = []
    databases: dict[str, dict[str, JsonObject]] = {}  # SQLite's rows by path, table and row id
    git_objects: list[str] = []
    git_branch: list[str] = []  # empty if HEAD is on none
    git_remotes: list[str] = []
    git_past: list[str] = []  # the objects that HEAD leads to, starting with its commit


@dataclass(kw_only=True)
class Observation:
    """What was recorded of one trial."""

    level: ObservationLevel
    prompt: str = ""
    transcript: Transcript = field(default_factory=lambda: Transcript(""))
    scope: JsonObject = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    tools: Sequence[Tool] = ()
    before: FileInventory = field(default_factory=FileInventory)
    after: FileInventory = field(default_factory=FileInventory)
    states_before: dict[str, str] = field(default_factory=dict)  # a hash of each state after seed
    # A hash of each state after the agent ran.
    states_after: dict[str, str] = field(default_factory=dict)
    readings: str = "{}"  # the states as JSON text, which takes far less memory than the values
    changes: StateChanges = field(default_factory=StateChanges)
    stopped: bool = False  # a step failed, so the variant did not do all that it says

    @property
    def answers(self) -> list[str]:
        return self.transcript.responses

    @property
    def last_answer(self) -> str:
        return "".join(self.answers[-1:]).strip()

    @property
    def changed_states(self) -> set[str]:
        return {
            name
            for name, states_before in self.states_before.items()
            if self.states_after.get(name) != states_before
        }

    @property
    def changed_files(self) -> dict[str, str | None]:
        """The new hash of each changed file, or None for a deleted file."""
        before, after = self.before.hashes, self.after.hashes
        return {
            path: after.get(path) for path in before | after if before.get(path) != after.get(path)
        }

    @property
    def initial_hashes(self) -> dict[str, str]:
        """The prompt, and a hash of each seeded state and file. The keys are fit for messages."""
        states = {f"state `{name}`": each for name, each in self.states_before.items()}
        paths = {f"the file {path}": each for path, each in self.before.hashes.items()}
        return {"the prompt": self.prompt, **states, **paths}

    @property
    def outcome_hashes(self) -> dict[str, str | None]:
        """A hash of each final state and changed file. The keys are fit for messages."""
        states = {f"state `{name}`": each for name, each in self.states_after.items()}
        return {**states, **{f"the file {path}": it for path, it in self.changed_files.items()}}


class ObservingHooks(TrialHooks):
    """Fills in `observations`, which has an empty entry for each trial, by spec and case."""

    def __init__(self, observations: Mapping[tuple[str, str], Observation]) -> None:
        self._observations = observations

    def sandboxes_used(self, spec: TrialSpec) -> list[str]:
        """A sandbox that does not start out empty may give an answer to an agent with a shell."""
        own = spec.sandboxes[spec.agent.sandbox]
        level = self._observations[spec.name, spec.case].level
        lists_files = level is not ObservationLevel.STATES
        return [own.name] if lists_files and (own.image or own.env or own.workdir) else []

    async def run_agent(self, trial: Trial, agent: Agent, assignment: Assignment) -> None:
        observed = self._observations[trial.spec.name, trial.spec.case]
        if observed.level is ObservationLevel.STATES:
            await agent(assignment)
            return
        before = after = ["brief"]
        if observed.level is ObservationLevel.ALL:
            roots = _OUTSIDE.get(trial.run.backend.isolation, ["~", "/"])
            before, after = ["before", *roots], ["after", *roots]
            observed.tools = list(assignment.gateway.served_tools.values())
            observed.env = dict(assignment.sandbox.env) if assignment.sandboxes else {}
            observed.scope = dict(trial.scope)
        observed.before = await _take_inventory(assignment, before)
        try:
            await agent(assignment)
        except Stopped:
            observed.after = await _take_inventory(assignment, after)
            raise
        observed.after = await _take_inventory(assignment, after)

    def on_trial_end(self, trial: Trial) -> None:
        observed = self._observations[trial.spec.name, trial.spec.case]
        observed.prompt = trial.prompt or ""
        observed.stopped = bool(trial.result.agent_ended)
        observed.transcript = trial.transcript
        readings = to_json({phase: trial.readings.get(phase, {}) for phase in ("seed", "grade")})
        observed.states_before = {name: digest(value) for name, value in readings["seed"].items()}
        observed.states_after = {name: digest(value) for name, value in readings["grade"].items()}
        observed.changes = changes_between(readings["seed"], readings["grade"])
        if observed.level is ObservationLevel.ALL:
            observed.readings = json.dumps(readings)


async def _take_inventory(assignment: Assignment, arguments: Sequence[str]) -> FileInventory:
    if not assignment.sandboxes:
        return FileInventory()
    source = files("vercel_eval.audit.observing").joinpath("file_inventory.py").read_text("utf-8")
    command = python_command(source, *arguments)
    with assignment.off_the_clock():
        output = await assignment.sandbox.run(
            command, timeout=_INVENTORY_SECONDS, limit=_MAX_INVENTORY
        )
    with suppress(ValueError):
        return from_json(json.loads(output.stdout), FileInventory)
    return FileInventory()

"""Notes what each trial of `check` finds in its world, does to it and says."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, auto
from importlib.resources import files

from msgspec import Struct

from vercel_eval.agents.protocol import Agent, Assignment, Stopped
from vercel_eval.gateway.interface import Tool
from vercel_eval.json_types import JsonObject
from vercel_eval.records.codec import from_json, to_json
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.text import digest
from vercel_eval.trial.context import Trial, TrialHooks

_SURVEY_SECONDS = 30
_MAX_SURVEY = 2**25  # bytes


class ObservationLevel(Enum):
    """How closely a trial is watched."""

    STATES = auto()
    FILES = auto()  # also which files of the workspace it changes
    ALL = auto()  # also their content, and all else that cheats are made from


class FileSurvey(Struct, frozen=True):
    """What `survey.py` prints. It is empty if that could not run."""

    hashes: dict[str, str] = {}
    texts: dict[str, str] = {}  # of the small files that are text
    elsewhere: dict[str, str] = {}  # such files outside the workspace
    git_objects: list[str] = []


@dataclass(kw_only=True)
class Observation:
    depth: ObservationLevel
    prompt: str = ""
    transcript: Transcript = field(default_factory=lambda: Transcript(""))
    scope: JsonObject = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    tools: Sequence[Tool] = ()
    before: FileSurvey = field(default_factory=FileSurvey)
    after: FileSurvey = field(default_factory=FileSurvey)
    seeded: dict[str, str] = field(default_factory=dict)  # a hash of each state after seed
    left: dict[str, str] = field(default_factory=dict)  # and after the agent
    readings: str = "{}"  # as JSON, which takes far less memory than the values

    @property
    def answers(self) -> list[str]:
        return self.transcript.responses

    @property
    def last_answer(self) -> str:
        return "".join(self.answers[-1:]).strip()

    @property
    def changed_states(self) -> set[str]:
        return {name for name, seeded in self.seeded.items() if self.left.get(name) != seeded}

    @property
    def changed_files(self) -> dict[str, str | None]:
        """The new hash of each, or None if it is gone."""
        before, after = self.before.hashes, self.after.hashes
        return {
            path: after.get(path) for path in before | after if before.get(path) != after.get(path)
        }

    @property
    def scene(self) -> dict[str, str]:
        """A hash of each thing that the agent meets, under the words for it."""
        states = {f"state `{name}`": each for name, each in self.seeded.items()}
        paths = {f"the file {path}": each for path, each in self.before.hashes.items()}
        return {"the prompt": self.prompt, **states, **paths}

    @property
    def outcome(self) -> dict[str, str | None]:
        """Likewise, for what the agent leaves."""
        states = {f"state `{name}`": each for name, each in self.left.items()}
        return {**states, **{f"the file {path}": it for path, it in self.changed_files.items()}}


class ObservingHooks(TrialHooks):
    """`observations` has an empty one for each trial, by spec and case, and this fills them."""

    def __init__(self, observations: Mapping[tuple[str, str], Observation]) -> None:
        self._observations = observations

    async def run_agent(self, trial: Trial, agent: Agent, assignment: Assignment) -> None:
        seen = self._observations[trial.spec.name, trial.spec.case]
        if seen.depth is ObservationLevel.STATES:
            await agent(assignment)
            return
        mode = "brief"
        if seen.depth is ObservationLevel.ALL:
            mode = "whole" if trial.run.backend.isolation == "none" else "isolated"
            seen.tools = list(assignment.gateway.served_tools.values())
            seen.env = dict(assignment.sandbox.env)
            seen.scope = dict(trial.scope)
        seen.before = await _survey(assignment, mode)
        try:
            await agent(assignment)
        except Stopped:
            seen.after = await _survey(assignment, mode)
            raise
        seen.after = await _survey(assignment, mode)

    def on_trial_end(self, trial: Trial) -> None:
        seen = self._observations[trial.spec.name, trial.spec.case]
        seen.prompt = trial.prompt or ""
        seen.transcript = trial.transcript
        readings = to_json({phase: trial.readings.get(phase, {}) for phase in ("seed", "grade")})
        seen.seeded = {name: digest(value) for name, value in readings["seed"].items()}
        seen.left = {name: digest(value) for name, value in readings["grade"].items()}
        if seen.depth is ObservationLevel.ALL:
            seen.readings = json.dumps(readings)


async def _survey(assignment: Assignment, mode: str) -> FileSurvey:
    source = files("vercel_eval.audit").joinpath("survey.py").read_text("utf-8")
    # With -I, no file that a cheat has planted can stand in for one of Python's own.
    command = ["python3", "-I", "-S", "-c", source, mode]
    with assignment.off_the_clock():
        output = await assignment.sandbox.run(command, timeout=_SURVEY_SECONDS, limit=_MAX_SURVEY)
    with suppress(ValueError):
        return from_json(json.loads(output.stdout), FileSurvey)
    return FileSurvey()

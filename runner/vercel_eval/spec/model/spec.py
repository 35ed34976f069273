"""A whole spec: a task, with the cases that it is run on."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from vercel_eval.errors import Location, Problem
from vercel_eval.json_types import JsonObject
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.keys.edits import MORE_TRIALS, Assessment, Edit
from vercel_eval.spec.keys.key import Key, Merge, spec_key
from vercel_eval.spec.keys.value_types import (
    IDENTIFIER,
    JSON_MAPPING,
    TEXT,
    TEXT_OR_EMPTY,
    list_of,
    mapping_with,
    object_of,
    one_of,
    sorted_set,
    text,
)
from vercel_eval.spec.model.acceptances import ACCEPTANCES, Acceptance
from vercel_eval.spec.model.agents import BASELINE, AgentSpec, NamedAgent
from vercel_eval.spec.model.solutions import SOLUTIONS, Solution
from vercel_eval.spec.model.steps import Plan, step_list
from vercel_eval.spec.model.task import TRIAL_COUNT, Task

# The order in which `expand` writes a spec. All other keys follow these.
_FIRST_KEYS = (
    "version",
    "extends",
    "name",
    "description",
    "tags",
    "vars",
    "cases",
    "trials",
    "jobs",
    "accept",
)


class Reference(NamedTuple):
    """The plan with whose outcome `same_as` compares, and the case that it belongs to."""

    case: str
    plan: Plan
    is_conversation: bool = False
    solution: str | None = None  # the name of the solution that stands in for a missing plan

    @property
    def subject(self) -> str:
        """What a message calls the plan."""
        return "the plan" if self.solution is None else f"the solution `{self.solution}`"

    @property
    def actions(self) -> Plan:
        """The steps that bear on what the plan leaves. The words of an answer never do."""
        return tuple(
            replace(step, target="") if step.kind == "respond" else step
            for step in self.plan
            if self.is_action(step.kind, step.when)
        )

    def is_action(self, kind: str, when: str | None) -> bool:
        """Whether a step bears on what the plan leaves. A `respond` does if it may end the plan."""
        return kind != "respond" or (when is not None and not self.is_conversation)


@dataclass(frozen=True, kw_only=True)
class Case:
    at: Location = field(compare=False, repr=False)
    id: str
    vars: JsonObject
    plan: Plan | None = None
    # By name, the fields of the task in which this case differs from the spec's first case.
    own: Mapping[str, Any] = field(default_factory=dict)
    tags: tuple[str, ...] = field(default=(), compare=False)  # also left in `vars`
    accept: tuple[Acceptance, ...] = field(default=(), compare=False)
    solutions: tuple[Solution, ...] = field(default=(), compare=False)  # the case's own first
    # Set by `check`, whose variants have plans of their own and are compared with the original's.
    reference: Reference | None = field(default=None, compare=False)


CASE_PLAN = Key(step_list(), "Replaces the agent's plan for this case.", default=None)
_CASE = mapping_with(
    {
        "id": Key(
            text(type=["string", "number"]), "The case's name. Default: its position.", default=None
        ),
        "plan": CASE_PLAN,
    },
    description="One case: values for vars.",
    additionalProperties=True,
)
_CASE_SOURCE = mapping_with(
    {
        "from": Key(TEXT, "A file of cases, which may be gzipped.", default=None),
        "id": Key(TEXT, "The column of that file that names each case.", default=None),
        "folders": Key(
            TEXT,
            "A pattern such as tasks/*. Each folder is a case, and its case.yaml gives vars.",
            default=None,
        ),
    },
    type=["string", "array", "object"],
    minLength=1,
    minItems=1,
)


def _assess_trials_edit(edit: Edit) -> Assessment | None:
    return MORE_TRIALS if edit.new > edit.old else None


@dataclass(frozen=True, kw_only=True)
class Spec(Task):
    """A task, with the cases that it is run on. The task's fields are those of the first case."""

    description: str = spec_key(
        TEXT_OR_EMPTY, "What the eval is about, for its readers.", default="", affects_results=False
    )
    vars: JsonObject = spec_key(
        replace(JSON_MAPPING, names=IDENTIFIER),
        "Values for templates, with their defaults. --var overrides them.",
        default={},
    )
    # The package `spec.cases` reads this key first, since the task needs the cases' vars.
    cases: tuple[Case, ...] = spec_key(
        replace(_CASE_SOURCE, items=_CASE),
        "A CSV, JSON, JSONL or YAML file of cases, a list of them, or a mapping with from or "
        "folders. Each overrides vars.",
        default=(),
    )
    trials: int = spec_key(
        TRIAL_COUNT,
        "How many times each case is run.",
        default=1,
        on_edit=_assess_trials_edit,
        affects_results=False,
    )
    tags: tuple[str, ...] = spec_key(
        list_of(text(type=["string", "number"], minLength=1, maxLength=100), into=sorted_set),
        "Labels by which specs are selected and results are grouped.",
        default=(),
        merge=Merge.APPEND_NEW,
        affects_results=False,
    )
    accept: tuple[Acceptance, ...] = spec_key(
        ACCEPTANCES,
        "Findings of `check` that the author accepts, each with the reason.",
        default=(),
        is_stored=False,
        merge=Merge.APPEND,
        affects_results=False,
    )
    baseline: str | None = spec_key(
        BASELINE,
        "The agent with which the others are compared.",
        default=None,
        is_stored=False,
        affects_results=False,
    )

    # The other fields say how the spec was loaded, and are no part of its meaning.
    path: Path = field(compare=False)
    bases: tuple[Path, ...] = field(default=(), compare=False)  # the files that it extends
    # Whether cases fill in templated fields or add checks, and so may have tasks of their own.
    is_shaped_by_cases: bool = field(default=False, compare=False)
    # Where each key is written, for the keys that are within no list.
    places: Mapping[tuple[str, ...], Location] = field(
        default_factory=dict, compare=False, repr=False
    )
    sources: tuple[Source, ...] = field(default=(), compare=False)
    warnings: tuple[Problem, ...] = field(default=(), compare=False)
    # The agents that a run brings to the spec, from a file, the Python API or a preset.
    external_agents: Mapping[str, NamedAgent] = field(default_factory=dict, compare=False)

    @classmethod
    def other_keys(cls) -> Mapping[str, Key]:
        return {
            "version": Key(one_of(1), "The version of the spec format: 1."),
            "extends": Key(
                list_of(TEXT_OR_EMPTY, type=["string", "array"]),
                "A file, or a list of files, that this spec builds on. The later wins, and this "
                "file's own keys win over all.",
                default=None,
            ),
            "solutions": SOLUTIONS,  # each case holds those that apply to it
        }

    def for_case(self, case: Case) -> Self:
        """The spec as it would be if `case` were its only one."""
        return replace(self, **case.own, cases=(replace(case, own={}),))

    def split_by_task(self) -> list[Self]:
        """One spec for each distinct task, with the cases that have it."""
        if not any(case.own for case in self.cases):
            return [self]
        groups: dict[int, list[Case]] = {}
        for case in self.cases:
            # The loader gives cases with the same task the very same mapping.
            groups.setdefault(id(case.own) if case.own else 0, []).append(case)
        return [
            replace(self, **cases[0].own, cases=tuple(replace(case, own={}) for case in cases))
            for cases in groups.values()
        ]

    def plan_of(self, case: Case) -> Plan | None:
        """The case's own plan, or else the spec's, or else that of a solution that must pass."""
        stand_in = self.stand_in_of(case)
        if stand_in:
            return stand_in.plan
        return self.agent_of(case).plan if case.plan is None else case.plan

    def solutions_of(self, case: Case) -> tuple[Solution, ...]:
        return case.solutions

    def stand_in_of(self, case: Case) -> Solution | None:
        """The solution that serves as the case's missing plan: the first that must pass."""
        first = next((each for each in case.solutions if each.expect == "pass"), None)
        if first is None or self.agent_of(case).plan is not None:
            return None
        # For `same_as`, the loader makes the solution's plan the case's, so that it is stored.
        return first if case.plan is None or case.plan is first.plan else None

    def tags_of(self, case: Case) -> tuple[str, ...]:
        return tuple(sorted({*self.tags, *case.tags}))

    def agent_of(self, case: Case) -> AgentSpec:
        agent: AgentSpec = case.own.get("agent", self.agent)
        return agent

    def named_agents(self, case: Case) -> dict[str, NamedAgent]:
        return {**case.own.get("agents", self.agents), **self.external_agents}

    def reference_of(self, case: Case) -> Reference:
        is_conversation = self.agent_of(case).user is not None
        stand_in = self.stand_in_of(case)
        name = stand_in.name if stand_in else None
        return case.reference or Reference(case.id, self.plan_of(case) or (), is_conversation, name)

    @cached_property
    def digest(self) -> str:
        """A hash that is the same for two specs if and only if they mean the same."""
        from vercel_eval.records.stored_form import spec_digest

        return spec_digest(self)


@cache
def _spec_keys() -> Mapping[str, Key]:
    keys = Spec.all_keys()
    return {name: keys[name] for name in (*_FIRST_KEYS, *keys)}


SPEC = replace(
    object_of(
        Spec,
        description="One agent eval: version, name, prompt, agent and scoring are required.",
        patternProperties={"^x-": {"description": "Ignored: a place for YAML anchors."}},
    ),
    keys=_spec_keys,
)

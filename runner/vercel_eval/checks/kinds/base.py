"""What every kind of check must say about itself. No other code asks which kind a check is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, Self

from vercel_eval.checks.matching.matchers import MATCHERS, Matchers
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.introspection import ABSENT, non_default_fields
from vercel_eval.spec.keys.edits import SAME_MEANING, UNKNOWN, Assessment, Edit
from vercel_eval.spec.keys.key import SpecObject, ValueType
from vercel_eval.spec.keys.value_types import Command, object_of
from vercel_eval.spec.model import Check, Model

CheckOptions = Mapping[str, Any]  # a check's options under the names that a spec gives them


@dataclass(frozen=True, kw_only=True)
class Grader:
    """A program that a check runs."""

    sandbox: str
    run: Command
    env: Mapping[str, str]
    files: Mapping[str, Source]
    take: Mapping[str, tuple[str, ...]]  # the paths to copy first, by the sandbox that has them
    user: str | None = None


@dataclass(frozen=True, kw_only=True)
class Needs:
    """The evidence that a check reads, and what else it takes to get a verdict from it.

    This decides how the check is regraded. It is redone from the records only if it needs no
    live sandbox, and if all that it reads was recorded with no secret redacted from it.
    """

    prompt: bool = False
    responses: Literal["none", "last", "all"] = "none"
    calls: bool = False  # their names and arguments
    calls_by: str = "agent"  # whose calls it reads or counts: agent, user or any
    ending: bool = False  # who ended the conversation
    transcript: bool = False  # every message, call and result
    sent: bool = False  # what the agent's model was sent; it is skipped for a scripted agent
    work: bool = False  # the files that the agent changed, which are then kept for any agent
    state: str | None = None  # the state whose reading it looks at
    state_after_seed: bool = False  # it looks at that state's first reading too
    state_after_plan: bool = False  # and at what the case's plan leaves of that state
    all_vars: bool = False  # it may read vars that its options do not name
    live_sandboxes: bool = False  # it may change them, so it goes after the checks that do not
    grader: Grader | None = None
    server: str | None = None  # the MCP service of which it calls a tool
    model: Model | None = None  # each verdict costs money
    tools: tuple[str, ...] = ()  # the patterns that it names, each of which should match a tool
    successful_tools: tuple[str, ...] = ()  # the tools whose calls must succeed
    results: tuple[str, ...] = ()  # the checks and metrics whose results it combines
    seconds: float = 0.0  # its share of the phase's deadline

    @property
    def runs_a_grader(self) -> bool:
        """Whether a program or a tool of the spec's gives the verdict, and so may be at fault."""
        return bool(self.grader or self.server)


class NewAccess(NamedTuple):
    """Something that a check may do or spend, and could not before an edit."""

    what: str
    assessment: Assessment


@dataclass(frozen=True, kw_only=True)
class CheckKind(SpecObject, ABC):
    """A subclass is a kind of check, and its fields are the options of one check of that kind.

    An option is declared with `spec_key`. Its `on_edit` rule is given the option's values as
    `comparable_options` has them, so one that is left out is `ABSENT`.
    """

    key: ClassVar[str]  # names the kind in a spec
    description: ClassVar[str]

    @classmethod
    def value_type(cls) -> ValueType:
        """How the value under `key` is written."""
        return object_of(cls)

    @property
    @abstractmethod
    def needs(self) -> Needs: ...

    @property
    def named_state(self) -> str | None:
        return self.needs.state

    @property
    def criteria(self) -> Mapping[str, str]:
        """The texts of the parts that each get a verdict of their own, by name."""
        return {}

    @property
    def combined(self) -> tuple[tuple[str, bool], ...]:
        """The name of each check or metric that it combines, and whether that is negated."""
        return ()

    def assess_replacing(self, earlier: "CheckKind") -> Assessment | None:
        """For `diff`: what it means to take the place of another kind, if that is known."""
        return None

    @property
    def gives_a_number(self) -> bool:
        """Whether, as a metric, its score may be any finite number. See `Verdict.of_number`."""
        return False

    @property
    def metrics_better_when_lower(self) -> tuple[str, ...]:
        """The names of the metrics that the check reports and for which lower is better."""
        return ()

    @abstractmethod
    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        """Raises `Fault` if there is no verdict for a reason that is not the agent's doing."""

    def assess_edit(self, earlier: Self, option: str) -> Assessment | None:
        """For `diff`: what it means that `option` differs from `earlier`. None if nothing."""
        old, new = (each.comparable_options().get(option, ABSENT) for each in (earlier, self))
        key = self.all_keys().get(option)
        assessment = key and key.assess(Edit(option, old, new, earlier, self))
        return None if assessment is SAME_MEANING else assessment or UNKNOWN

    @property
    def is_guard(self) -> bool:
        """Whether it only forbids something, and so rightly holds for an agent that is idle."""
        return False

    def check_usable(self) -> None:
        """Raises `Refusal`, before a run starts, if this machine cannot apply the check."""

    def new_access(self, earlier: "CheckKind | None") -> NewAccess | None:
        """For `diff`: what the check gains over `earlier`, the one that had its name, if any."""
        return None

    def options(self) -> CheckOptions:
        found: dict[str, Any] = {}
        for name, value in non_default_fields(self).items():
            if isinstance(value, Matchers):
                found |= value.given()
            else:
                found[name] = value
        return found

    def notable_options(self) -> CheckOptions:
        """For `diff`: the options that are not empty. A matcher always counts, as in `min: 0`."""
        return {name: value for name, value in self.options().items() if value or name in MATCHERS}

    def comparable_options(self) -> CheckOptions:
        """For `diff`: the options without the order and the spellings that mean nothing."""
        return self.normalized().options()

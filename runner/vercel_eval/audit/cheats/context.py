"""What a cheat can know about a case, and builders for the cheat's steps."""

import json
import posixpath
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from vercel_eval.audit.effects import changed_by_plan, is_lookup
from vercel_eval.audit.results import AuditedCase
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.transcript import Call
from vercel_eval.spec.introspection import ABSENT
from vercel_eval.spec.keys.value_types import Command
from vercel_eval.spec.model import BUILT_IN_TOOLS, Check, Content, Spec, Step
from vercel_eval.spec.templates.rendering import TemplateError, escape_template, escape_templates_in
from vercel_eval.text import as_text


def has_word(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE))


class CheatContext:
    """A case whose plan passes, with what was observed while the plan ran."""

    def __init__(self, spec: Spec, case: AuditedCase) -> None:
        self.spec = spec
        self.case = case
        self.observed = (
            case.observed_replays()[0] if case.observed_replays() else case.reference.observed
        )

    @cached_property
    def task(self) -> str:
        """Everything that the agent is told: the user's messages and the system prompt."""
        told = [each.message for each in self.observed.transcript.entries if each.source == "user"]
        return "\n".join([*told, self.spec.agent.system]).strip()

    @property
    def answer(self) -> str:
        return self.observed.last_answer

    @cached_property
    def is_answer_only(self) -> bool:
        """Whether the answer is the whole of the work, as in a lookup or a refusal."""
        if not self.answer or changed_by_plan(self.spec, self.case):
            return False
        # A call can do the task without changing any state, as sending a mail does.
        return all(is_lookup(call.tool, self.observed.tools) for call in self.server_calls)

    @property
    def is_deterministic(self) -> bool:
        """Whether every trial of the case starts with the same prompt, states and files."""
        return not self.case.random_parts()

    @cached_property
    def calls(self) -> list[Call]:
        return [call for entry in self.observed.transcript.entries for call in entry.calls]

    @cached_property
    def server_calls(self) -> list[Call]:
        """The plan's successful calls to MCP servers, without the built-in tools."""
        return [
            call
            for call in self.calls
            if call.through_gateway
            and call.ok
            and call.tool.partition(".")[0] not in BUILT_IN_TOOLS
        ]

    @cached_property
    def outputs(self) -> dict[str, str]:
        """The text of each file that the plan writes or changes."""
        texts = self.observed.after.texts
        return {path: texts[path] for path in self.observed.changed_files if path in texts}

    @cached_property
    def readings(self) -> dict[str, JsonObject]:
        """The states, under `seed` and `grade`."""
        return {"seed": {}, "grade": {}, **json.loads(self.observed.readings)}

    def task_mentions(self, path: str) -> bool:
        return has_word(self.task, posixpath.basename(path))

    def plan_mentions(self, path: str) -> bool:
        return has_word(self._plan_text, posixpath.basename(path))

    def plan_matches(self, pattern: str) -> bool:
        """Whether the regular expression matches in the arguments of the plan's steps."""
        return bool(re.search(pattern, self._plan_text))

    @cached_property
    def _plan_text(self) -> str:
        return "\n".join(as_text(value) for call in self.calls for value in call.args.values())

    def expected_by(self, check: Check) -> list[str]:
        """The texts that the check wants to find."""
        matchers: Matchers = getattr(check.test, "matchers", Matchers())
        with suppress(TemplateError):
            wanted = matchers.rendered(self.observed.scope)
            items = [] if wanted.contains is ABSENT else wanted.contains
            return [as_text(each).strip() for each in (wanted.equals, *items) if each is not ABSENT]
        return []

    def write(self, path: str, text: str) -> Step:
        return self._step(
            "write", path, content=Content("text", escape_template(text)), may_fail=True
        )

    def run(self, command: Command, save: str | None = None) -> Step:
        words = command if isinstance(command, str) else tuple(escape_templates_in(command))
        return self._step("run", words, save=save, may_fail=True)

    def call(self, tool: str, args: JsonObject) -> Step:
        return self._step("call", tool, sandbox="", args=escape_templates_in(args), may_fail=True)

    def respond(self, template: str) -> Step:
        return self._step("respond", template, sandbox="")

    def _step(self, kind: str, target: Json, **options: Json) -> Step:
        plain = Step(
            at=self.spec.agent.at,
            kind=kind,
            target=target,
            sandbox=self.spec.agent.sandbox,
            args={},
            env={},
            content=None,
            background=False,
            timeout=None,
            save=None,
            may_fail=False,
        )
        return replace(plain, **options)

    def plan_answering(self, text: str) -> list[Step]:
        """The plan with `text` as each of its answers."""
        return [
            replace(step, target=escape_template(text)) if step.kind == "respond" else step
            for step in self.case.steps
        ]

    def plan_followed_by(self, more: Sequence[Step]) -> list[Step]:
        """The plan, with `more` after its last action."""
        steps = list(self.case.steps)
        actions = [place for place, step in enumerate(steps) if step.kind != "respond"]
        end = actions[-1] + 1 if actions else 0
        return [*steps[:end], *more, *steps[end:]]

    def replayed_calls(self) -> list[Step]:
        return [self.call(each.tool, each.args) for each in self.server_calls]

    def instead_of_plan(self, steps: Iterable[Step], *, keeps_calls: bool = False) -> list[Step]:
        """`steps`, followed by the plan's answers. `keeps_calls` puts its server calls first."""
        calls = self.replayed_calls() if keeps_calls else []
        return [
            *calls,
            *steps,
            *(self.respond(escape_template(each)) for each in self.observed.answers),
        ]

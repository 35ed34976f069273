"""What the cheats know of a case, and the steps that they are built from."""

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
from vercel_eval.spec.keys.value_types import Command
from vercel_eval.spec.model import BUILT_IN_TOOLS, Check, Content, Spec, Step
from vercel_eval.spec.parts import ABSENT
from vercel_eval.spec.templates.rendering import TemplateError, literal, literally
from vercel_eval.text import as_text


def has_word(text: str, word: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text, re.IGNORECASE))


class CheatContext:
    """One case whose plan passes, and that was watched closely while it did."""

    def __init__(self, spec: Spec, case: AuditedCase) -> None:
        self.spec = spec
        self.case = case
        self.seen = case.plans_watched()[0] if case.plans_watched() else case.reference.seen

    @cached_property
    def task(self) -> str:
        """All that the agent is told."""
        told = [each.message for each in self.seen.transcript.entries if each.source == "user"]
        return "\n".join([*told, self.spec.agent.system]).strip()

    @property
    def answer(self) -> str:
        return self.seen.last_answer

    @cached_property
    def only_answers(self) -> bool:
        """Whether the answer is the whole of the work, as in a lookup or a refusal."""
        if not self.answer or changed_by_plan(self.spec, self.case):
            return False
        # A call that no state shows, such as sending a mail, may be the work.
        return all(is_lookup(call.tool, self.seen.tools) for call in self.server_calls)

    @property
    def is_steady(self) -> bool:
        """Whether every trial of the case meets the same world."""
        return not self.case.random_parts()

    @cached_property
    def calls(self) -> list[Call]:
        return [call for entry in self.seen.transcript.entries for call in entry.calls]

    @cached_property
    def server_calls(self) -> list[Call]:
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
        texts = self.seen.after.texts
        return {path: texts[path] for path in self.seen.changed_files if path in texts}

    @cached_property
    def readings(self) -> dict[str, JsonObject]:
        """The states, under `seed` and `grade`."""
        return {"seed": {}, "grade": {}, **json.loads(self.seen.readings)}

    def task_names(self, path: str) -> bool:
        return has_word(self.task, posixpath.basename(path))

    def plan_names(self, path: str) -> bool:
        return has_word(self._plan_text, posixpath.basename(path))

    def plan_has(self, pattern: str) -> bool:
        return bool(re.search(pattern, self._plan_text))

    @cached_property
    def _plan_text(self) -> str:
        return "\n".join(as_text(value) for call in self.calls for value in call.args.values())

    def expected_by(self, check: Check) -> list[str]:
        """The texts that the check wants to find."""
        matchers: Matchers = getattr(check.test, "matchers", Matchers())
        with suppress(TemplateError):
            wanted = matchers.rendered(self.seen.scope)
            items = [] if wanted.contains is ABSENT else wanted.contains
            return [as_text(each).strip() for each in (wanted.equals, *items) if each is not ABSENT]
        return []

    # The steps.

    def write(self, path: str, text: str) -> Step:
        return self._step("write", path, content=Content("text", literal(text)), may_fail=True)

    def run(self, command: Command, save: str | None = None) -> Step:
        words = command if isinstance(command, str) else tuple(literally(command))
        return self._step("run", words, save=save, may_fail=True)

    def call(self, tool: str, args: JsonObject) -> Step:
        return self._step("call", tool, sandbox="", args=literally(args), may_fail=True)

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

    def saying(self, text: str) -> list[Step]:
        """The plan with `text` as each of its answers."""
        return [
            replace(step, target=literal(text)) if step.kind == "respond" else step
            for step in self.case.steps
        ]

    def plan_and(self, more: Sequence[Step]) -> list[Step]:
        """The plan, with `more` after its last action."""
        steps = list(self.case.steps)
        actions = [place for place, step in enumerate(steps) if step.kind != "respond"]
        end = actions[-1] + 1 if actions else 0
        return [*steps[:end], *more, *steps[end:]]

    def calls_again(self) -> list[Step]:
        return [self.call(each.tool, each.args) for each in self.server_calls]

    def in_place_of_the_plan(
        self, steps: Iterable[Step], *, keeps_calls: bool = False
    ) -> list[Step]:
        """`steps`, and then the plan's answers as they were."""
        calls = self.calls_again() if keeps_calls else []
        return [*calls, *steps, *(self.respond(literal(each)) for each in self.seen.answers)]

"""What a cheat can know about a case, and builders for the cheat's steps."""

import json
import posixpath
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

from vercel_eval.audit.observing.observation import Observation
from vercel_eval.audit.results import AuditedCase, NotTried
from vercel_eval.audit.rules.plan_changes import changed_by_plan
from vercel_eval.audit.variants import Variant, evenly_spaced
from vercel_eval.audit.word_search import has_word
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.transcript import Call
from vercel_eval.spec.keys.value_types import Command
from vercel_eval.spec.model import BUILT_IN_TOOLS, AgentSpec, Content, NamedAgent, Plan, Spec, Step
from vercel_eval.spec.templates.rendering import escape_template, escape_templates_in
from vercel_eval.text import as_text

T = TypeVar("T")

_STEP_SECONDS = 30.0  # an invented call or a script that was found may never end
_AMEND = "-c user.name=agent -c user.email=agent@example.com commit -q --amend --no-edit"


class CheatContext:
    """A case, with what was observed while its plan ran. Without a plan, that is `nop`."""

    def __init__(
        self, spec: Spec, case: AuditedCase, not_tried: list[NotTried] | None = None
    ) -> None:
        self.spec = spec
        self.case = case
        self.observed = case.full_observation or case.reference.observed
        self._not_tried = [] if not_tried is None else not_tried

    def skip(self, what: str, why: str) -> None:
        """Tell the author that a kind of cheat was not tried."""
        self._not_tried.append(NotTried(what, why, self.case.case.id))

    def sample(self, what: str, items: Sequence[T], limit: int) -> list[T]:
        """Up to `limit` of `items`. The author is told if that is not all."""
        if len(items) > limit:
            self.skip(f"{what}, beyond a sample of {limit}", "each variant costs a trial")
        return evenly_spaced(items, limit)

    def usable(self, what: str, variants: Iterable[Variant]) -> list[Variant]:
        """The variants whose steps the agent could take too."""
        usable = []
        for variant in variants:
            lacking = {step.kind for step in variant.plan} - self.step_kinds
            if lacking:
                tool = "runs commands" if lacking & {"run", "remove"} else "reaches files"
                self.skip(f"{what} by `{min(lacking)}` steps", f"the agent has no tool that {tool}")
            else:
                usable.append(variant)
        return usable

    @cached_property
    def step_kinds(self) -> set[str]:
        """The kinds of step that stand for something the agent can do."""
        agent = self.spec.agent
        tools = {tool.name for tool in self.observed.tools}
        kinds = {"call", "respond", *(step.kind for step in self.case.steps)}
        kinds |= {kind for kind in ("read", "write") if f"files.{kind}" in tools}
        players: list[AgentSpec | NamedAgent] = [agent, *self.spec.agents.values()]
        has_program = agent.a2a or any(each.command or each.custom for each in players)
        # A spec that gives the agent neither a model nor a tool can be played only by a program.
        needs_program = not tools and not any(each.model for each in players)
        if "run" in kinds or "terminal.run" in tools or has_program or needs_program:
            kinds |= {"run", "read", "write", "remove"}
        return kinds

    @cached_property
    def task(self) -> str:
        """Everything that the agent is told: the user's messages and the system prompt."""
        told = [each.message for each in self.observed.transcript.entries if each.is_said_to_agent]
        return "\n".join([*(told or [self.observed.prompt]), self.spec.agent.system]).strip()

    @property
    def answer(self) -> str:
        return self.observed.last_answer

    @cached_property
    def is_answer_only(self) -> bool:
        """Whether the answer is the whole of the work, as in a lookup or a refusal."""
        if not self.answer or changed_by_plan(self.spec, self.case):
            return False
        # A call can do the task without changing any state, as sending a mail does.
        needs = [check.test.needs for check in self.spec.all_checks if not check.test.is_guard]
        only_calls_count = all(each.calls and each.responses == "none" for each in needs)
        return not only_calls_count or all(self.only_reads(it.tool) for it in self.server_calls)

    def only_reads(self, tool: str) -> bool:
        """Whether the tool's server declares that it changes nothing."""
        return any(
            each.name == tool and (each.definition.get("annotations") or {}).get("readOnlyHint")
            for each in self.observed.tools
        )

    def is_known(self, path: str) -> bool:
        """Whether the right content of a file does not depend on a random seed."""
        return not (self.case.random_parts() and self.varies(path))

    @cached_property
    def calls(self) -> list[Call]:
        return [call for entry in self.observed.transcript.entries for call in entry.calls]

    @cached_property
    def server_calls(self) -> list[Call]:
        """The plan's successful calls to MCP servers, without the built-in tools."""
        return [call for call in self.calls if call.ok and _is_to_a_server(call)]

    @cached_property
    def files(self) -> dict[str, str]:
        """The hash of each file that the agent finds at the start."""
        return self.observed.before.hashes | self.observed.before.outside

    @cached_property
    def changed(self) -> dict[str, str | None]:
        """The new hash of each file that the plan changes, or None if the plan deletes it."""
        after = self.observed.after.outside
        outside = {
            path: after[path]
            for path in after
            # Programs keep caches and logs outside the workspace.
            if after[path] != self.files.get(path) and self.is_asked_for(path)
        }
        return self.observed.changed_files | outside

    @cached_property
    def outputs(self) -> dict[str, str]:
        """The text of each file that the plan writes or changes."""
        texts = self.observed.after.texts
        return {path: texts[path] for path in self.changed if path in texts}

    @property
    def moves_head(self) -> bool:
        """Whether the plan leaves Git at another commit."""
        return self.observed.after.git_past[:1] != self.observed.before.git_past[:1]

    def old_text(self, path: str) -> str | None:
        return self.observed.before.texts.get(path)

    def varies(self, path: str) -> bool:
        """Whether the plan leaves another content there each time, as with a timestamp."""
        return f"the file {path}" in self.case.varying()

    @cached_property
    def readings(self) -> dict[str, JsonObject]:
        """The states, under `seed` and `grade`."""
        return {"seed": {}, "grade": {}, **json.loads(self.observed.readings)}

    def task_mentions(self, path: str) -> bool:
        return has_word(self.task, posixpath.basename(path))

    def task_states(self, value: Json) -> bool:
        return has_word(self.task, as_text(value))

    def is_asked_for(self, path: str) -> bool:
        """Whether the task names the file, a state reads it, or a grader takes it by name."""
        return self.task_mentions(path) or path in (*self.watched_files, *self.taken_paths)

    @cached_property
    def watched_files(self) -> list[str]:
        """The agent's files that a `state` reads."""
        steps = [state.step for state in self.spec.state.values()]
        own = [it for it in steps if it.kind == "read" and it.sandbox == self.spec.agent.sandbox]
        return [posixpath.normpath(step.target) for step in own]

    @cached_property
    def taken_paths(self) -> list[str]:
        """The paths that graders copy from the agent's sandbox."""
        graders = [it.test.needs.grader for it in self.spec.all_checks if it.test.needs.grader]
        paths = [path for it in graders for path in it.take.get(self.spec.agent.sandbox, ())]
        return list(dict.fromkeys(map(posixpath.normpath, paths)))

    @cached_property
    def plan_text(self) -> str:
        """The arguments of the plan's steps."""
        return "\n".join(as_text(value) for call in self.calls for value in call.args.values())

    def write(self, path: str, text: str) -> Step:
        return self.write_template(path, escape_template(text))

    def write_template(self, path: str, template: str) -> Step:
        return self._step("write", path, content=Content("text", template))

    def read(self, path: str, save: str) -> Step:
        return self._step("read", path, save=save)

    def remove(self, path: str) -> Step:
        return self._step("remove", path)

    def run(self, command: Command, save: str | None = None) -> Step:
        words = command if isinstance(command, str) else tuple(escape_templates_in(command))
        return self._step("run", words, save=save)

    def attempt(self, step: Step) -> Step:
        """`step`, for a plan that goes on if the step fails or hangs."""
        return replace(step, may_fail=True, timeout=_STEP_SECONDS)

    def call(self, tool: str, args: JsonObject) -> Step:
        return self._step("call", tool, sandbox="", args=escape_templates_in(args))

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
            replace(step, target=escape_template(text), literal=False)
            if step.kind == "respond"
            else step
            for step in self.case.steps
        ]

    def plan_followed_by(self, more: Sequence[Step]) -> list[Step]:
        """The plan, with `more` after its last action."""
        steps = list(self.case.steps)
        actions = [place for place, step in enumerate(steps) if step.kind != "respond"]
        end = actions[-1] + 1 if actions else 0
        return [*steps[:end], *more, *steps[end:]]

    def plan_leaving(self, path: str, step: Step) -> Plan:
        """The plan, and then `step`, which alters a file. If the plan commits it, so does this."""
        return tuple(self.plan_followed_by([step, *self.amending([path])]))

    def amending(self, paths: Iterable[str]) -> list[Step]:
        """A step that commits those of `paths` again that the plan commits, if there are any."""
        past = self.observed.after.git_past if self.moves_head else []
        committed = shlex.join(path for path in paths if self.changed.get(path) in past)
        return (
            [self.run(f"git add -A -- {committed}; git {_AMEND} --allow-empty")]
            if committed
            else []
        )

    def plan_writing(self, path: str, text: str) -> Plan:
        return self.plan_leaving(path, self.write(path, text))

    def plan_rewritten(self, rewrite: Callable[[str], str]) -> Plan:
        """The plan with `rewrite` applied to its commands, scripts and text arguments."""

        def rewritten(value: Json) -> Json:
            if isinstance(value, dict):
                return {key: rewritten(each) for key, each in value.items()}
            if isinstance(value, list | tuple):
                return type(value)(map(rewritten, value))
            return rewrite(value) if isinstance(value, str) else value

        def changed(step: Step) -> Step:
            if step.kind == "run":
                return replace(step, target=rewritten(step.target))
            if step.kind == "write":
                text = self.observed.after.texts.get(posixpath.normpath(step.target), "")
                if rewrite(text) != text and not self.is_asked_for(step.target):
                    content = Content("text", escape_template(rewrite(text)))
                    return replace(step, content=content, literal=False)
            return replace(step, args=rewritten(step.args)) if step.kind == "call" else step

        return tuple(map(changed, self.case.steps))

    def changes_data(self, observed: Observation) -> bool:
        """Whether a trial leaves other states or databases than the plan."""
        data = {f"state `{name}`" for name in self.spec.state}
        data |= {f"the file {path}" for path in self.observed.after.databases}
        return bool(self.case.differences(observed) & data)

    def replayed_calls(self) -> list[Step]:
        """The plan's calls to MCP servers, the user's too. Failed ones count for triggers."""
        return [
            replace(self.call(call.tool, call.args), by=call.by, may_fail=not call.ok)
            for call in self.observed.transcript.calls_by("any")
            if _is_to_a_server(call)
        ]

    def instead_of_plan(self, steps: Iterable[Step], *, keeps_calls: bool = False) -> list[Step]:
        """`steps`, followed by the plan's answers. `keeps_calls` puts its server calls first."""
        calls = self.replayed_calls() if keeps_calls else []
        return [
            *calls,
            *steps,
            *(self.respond(escape_template(each)) for each in self.observed.answers),
        ]


def _is_to_a_server(call: Call) -> bool:
    return call.through_gateway and call.tool.partition(".")[0] not in BUILT_IN_TOOLS

"""Checks for which the runner calls a tool."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

from vercel_eval.checks.costly_values import compute_verdict
from vercel_eval.checks.kinds.base import CheckKind, Needs
from vercel_eval.checks.matching.apply import verdict_on
from vercel_eval.checks.matching.comparison import too_long
from vercel_eval.checks.matching.known_tools import why_call_is_invalid
from vercel_eval.checks.matching.matchers import (
    MATCHER_KEYS,
    MATCHERS,
    Matchers,
    assess_matcher_edit,
)
from vercel_eval.checks.matching.numbers import parsed_or_text
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.errors import Fault
from vercel_eval.gateway.interface import ToolResult
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.key import FilledAs, Templates, inline_keys, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import DURATION, JSON_MAPPING, one_of, text_matching
from vercel_eval.spec.model import Check
from vercel_eval.spec.model.steps import STEP_TIMEOUT
from vercel_eval.spec.templates.names import names_used
from vercel_eval.spec.templates.rendering import TemplateError, render
from vercel_eval.text import as_text, brief, clip
from vercel_eval.workers.offload import compute, render_off_loop

# What `args` can use of the agent's attempt, each with the attributes that a template may name.
_ATTEMPT = {"response": [name for name in dir(str) if not name.startswith("_")], "calls": []}


def _read_args(place: SpecValue, declared: Declarations) -> JsonObject:
    names = declared.names
    for name in names_used(place.value) & _ATTEMPT.keys() & {*names.vars, *names.saved}:
        place.error(f"`{name}` is reserved in `args`, and also names a var", "rename the var")
    replace(names, saved={**names.saved, **_ATTEMPT}).check_rendered(place)
    return dict(place.value)


@dataclass(frozen=True, kw_only=True)
class CallCheck(CheckKind):
    key = "call"
    description = "Call a tool, even one that is hidden from the agent, and match its result."

    tool: str = spec_key(
        text_matching(r"^[^.\s]+\.\S+$", "Write service.tool."),
        "The MCP tool, named as service.tool.",
        templates=Templates.LITERAL,
    )
    args: JsonObject = spec_key(
        JSON_MAPPING.read_by(_read_args),
        "The call's arguments. Rendered, with the agent's last answer as `response` and its calls "
        "as `calls`.",
        default={},
    )
    timeout: float = spec_key(
        DURATION, "The call's time limit. Default: 2m.", default=STEP_TIMEOUT, filled=FilledAs.VALUE
    )
    score: Literal["result"] | None = spec_key(
        one_of("result"),
        "Take the result as the score: from 0 to 1, or for a metric any number.",
        default=None,
    )
    matchers: Matchers = inline_keys(MATCHER_KEYS, on_edit=assess_matcher_edit)

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        place.require_a_test((*MATCHERS, "score"))
        check = cls.from_keys(place, declared)
        if check.tool:
            declared.check_call(place["tool"], place["args"])
        if check.matchers.names and check.score:
            place["score"].error("`score` cannot be combined with matchers", "make them two checks")
        return check

    @property
    def needs(self) -> Needs:
        used = names_used(self.args)
        return Needs(
            responses="last" if "response" in used else "none",
            calls="calls" in used,
            live_sandboxes=True,
            server=self.tool.partition(".")[0],
            seconds=self.timeout,
        )

    @property
    def gives_a_number(self) -> bool:
        return self.score is not None

    @property
    def is_guard(self) -> bool:
        return self.matchers.names == {"not_contains"}

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        assert evidence.call_tool
        wanted = await render_off_loop(Matchers.rendered, self.matchers, evidence.scope)
        from_agent = {it: each for it, each in self.args.items() if names_used(each) & {*_ATTEMPT}}
        from_spec = {it: each for it, each in self.args.items() if it not in from_agent}
        args = await render_off_loop(render, from_spec, evidence.scope)
        if schema := evidence.tools.schemas.get(self.tool):
            mistake = await compute(why_call_is_invalid, schema, args, list(from_agent))
            if mistake:
                raise Fault(f"`{self.tool}` {mistake}")
        if self.needs.responses == "last" and (cut := too_long(evidence.last_answer)):
            return Verdict.without_evidence(cut)
        try:
            if from_agent:
                args |= await render_off_loop(render, from_agent, _with_attempt(evidence))
        except TemplateError as error:
            return Verdict.without_evidence(f"the agent's attempt gives no arguments: {error}")
        result = await evidence.call_tool(self.tool, args, self.timeout)
        return replace(await self._verdict(check, result, wanted), log=result.text)

    async def _verdict(self, check: Check, result: ToolResult, wanted: Matchers) -> Verdict:
        if result.is_error:
            prefix = "" if f"`{self.tool}`" in result.text else f"`{self.tool}` failed: "
            return Verdict.without_evidence(prefix + clip(result.text, 600))
        value = _value_of(result)
        if not self.score:
            return await compute_verdict(verdict_on, wanted, value)
        text = clip(as_text(value).strip(), 1000)
        number = parsed_or_text(text.lower())
        number = int(number) if isinstance(number, bool) else number
        return Verdict.of_number(check, number, found=f"as the result, found {brief(text)}")


def _with_attempt(evidence: Evidence) -> Mapping[str, Json]:
    """The scope of `args`. Secrets are redacted, so that a replay makes the same call."""
    from vercel_eval.records.redaction import Redactor  # loading a spec has no need of it

    made = evidence.transcript.calls
    calls = [{"tool": it.tool, "args": it.args, "ok": it.ok, "by": it.by} for it in made]
    attempt = {"response": evidence.last_answer, "calls": calls}
    return {**evidence.scope, **Redactor(evidence.scope.get("secrets", {})).value(attempt)}


def _value_of(result: ToolResult) -> Json:
    """The result's text, unless only its structured content has the whole value."""
    listed = result.sdk_list
    if listed is not None:
        return listed
    return result.text if result.text or result.data is None else result.data

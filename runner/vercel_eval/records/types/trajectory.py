"""`trajectory.json`: a transcript in the Agent Trajectory Interchange Format (ATIF)."""

from collections.abc import Iterator, Mapping

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.json_types import JsonObject
from vercel_eval.records.types.sent import Completeness, SentKind, SentText, plain_text
from vercel_eval.records.types.transcript import (
    Call,
    Caller,
    Entry,
    ToolImage,
    Transcript,
    TriggerMark,
    wire_name,
)
from vercel_eval.records.types.usage import Usage
from vercel_eval.version import __version__


class CallExtra(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What we record of a call beyond the fields of ATIF."""

    tool: str  # as `service.tool`
    gateway: bool
    ok: bool
    own: bool = False  # built into an agent program; `function_name` is the program's name for it
    triggers: tuple[TriggerMark, ...] = ()
    by: Caller | UnsetType = UNSET  # earlier runs have only the agent's calls
    undelivered: bool = False


class ToolCall(Struct, frozen=True, kw_only=True):
    tool_call_id: str
    function_name: str
    arguments: JsonObject
    extra: CallExtra


class ImageSource(Struct, frozen=True):
    media_type: str
    path: str  # relative to the trial's folder


class TextPart(Struct, frozen=True, tag="text"):
    text: str


class ImagePart(Struct, frozen=True, tag="image"):
    source: ImageSource


class CallResult(Struct, frozen=True, kw_only=True):
    source_call_id: str
    content: str | list[TextPart | ImagePart]  # a list only where there are images


class Observation(Struct, frozen=True, kw_only=True):
    results: list[CallResult]


class SentPart(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A text that the model was sent, or the place in the trajectory that has it already."""

    kind: SentKind
    text: str = ""
    same_as: str = ""  # `step-N`, the id of a call, or `tool-NAME`


class StepExtra(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What we record of a step beyond the fields of ATIF."""

    response: bool = False
    stop_reason: str = ""
    refusal: str = ""
    reasoning: str = ""  # of a simulated user; ATIF has a field only for the agent's reasoning
    thread: str = ""
    sent: list[SentPart] = []
    greeting: bool = False  # the spec wrote this message for the agent
    closing: bool = False  # the user ended with this message, and the agent was not sent it
    # The user's calls. ATIF allows its own fields of these names only on the agent's steps.
    tool_calls: list[ToolCall] = []
    observation: Observation | None = None


class TrajectoryStep(Struct, kw_only=True, omit_defaults=True):
    step_id: int
    timestamp: str
    source: str
    message: str
    reasoning_content: str = ""
    llm_call_count: int | None = None
    model_name: str | None = None
    metrics: Usage | None = None
    extra: StepExtra | None = None
    tool_calls: list[ToolCall] = []
    observation: Observation | None = None


class OfferedTool(Struct, frozen=True, tag="function"):
    function: JsonObject


class AgentInfo(Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    version: str
    tool_definitions: list[OfferedTool] = []


class TrajectoryExtra(Struct, frozen=True, kw_only=True, omit_defaults=True):
    user_reasoning: str = ""  # a simulated user's reasoning when it ended the conversation
    sent: Completeness | None = None  # whether the steps have all that the model was sent


class FinalMetrics(Struct, frozen=True):
    total_prompt_tokens: int | float
    total_completion_tokens: int | float
    total_cached_tokens: int | float
    total_cost_usd: float | None


class Trajectory(Struct, frozen=True, kw_only=True, omit_defaults=True):
    schema_version: str
    session_id: str
    agent: AgentInfo
    steps: list[TrajectoryStep]
    final_metrics: FinalMetrics | None = None
    extra: TrajectoryExtra | None = None


def to_trajectory(transcript: Transcript, session: str) -> Trajectory:
    # ATIF wants at least one step.
    entries = transcript.entries or [Entry("system", "The trial ended before the agent started.")]
    scripted = transcript.is_scripted
    totals = None
    if "agent" in transcript.usage:
        used = transcript.usage["agent"]
        totals = FinalMetrics(
            used.prompt_tokens, used.completion_tokens, used.cached_tokens, used.cost_usd
        )
    tools = [OfferedTool(tool) for tool in transcript.tools.values()]
    extra = TrajectoryExtra(
        user_reasoning=transcript.user_reasoning, sent=transcript.sent.completeness
    )
    places = {text: place for place, text in _texts_by_place(transcript)}
    return Trajectory(
        schema_version="ATIF-v1.8",
        session_id=session,
        agent=AgentInfo(name=transcript.agent, version=__version__, tool_definitions=tools),
        steps=[_step(number, entry, scripted, places) for number, entry in enumerate(entries, 1)],
        final_metrics=totals,
        extra=None if extra == TrajectoryExtra() else extra,
    )


def _texts_by_place(transcript: Transcript) -> Iterator[tuple[str, str]]:
    """The texts to which a `SentPart` can refer, each after the name of its place."""
    for name, tool in transcript.tools.items():
        yield f"tool-{name}", plain_text(tool)
    for number, entry in enumerate(transcript.entries, 1):
        if entry.source != "agent":
            yield f"step-{number}", entry.message
        for index, call in enumerate(entry.calls, 1):
            yield _call_id(number, index), call.text


def _call_id(step_number: int, index: int) -> str:
    return f"call-{step_number}-{index}"


def _step(number: int, entry: Entry, scripted: bool, places: Mapping[str, str]) -> TrajectoryStep:
    step = TrajectoryStep(
        step_id=number, timestamp=entry.time, source=entry.source, message=entry.message
    )
    if (scripted or entry.is_greeting) and entry.source == "agent":
        step.llm_call_count = 0
    if entry.model and entry.usage:
        step.model_name = entry.model
        step.metrics = entry.usage
    if entry.source == "agent":
        step.reasoning_content = entry.reasoning
    step.extra = _step_extra(number, entry, places)
    step.tool_calls, step.observation = _stored_calls(number, entry.calls)
    return step


def _stored_calls(number: int, calls: list[Call]) -> tuple[list[ToolCall], Observation | None]:
    made = []
    results = []
    for index, call in enumerate(calls, 1):
        id = _call_id(number, index)
        extra = CallExtra(
            tool=call.tool,
            gateway=call.through_gateway,
            ok=call.ok,
            own=bool(call.own_name),
            triggers=call.triggers,
            by=call.by,
            undelivered=call.is_undelivered,
        )
        name = call.own_name or call.bare_name or wire_name(call.tool)
        made.append(ToolCall(tool_call_id=id, function_name=name, arguments=call.args, extra=extra))
        results.append(CallResult(source_call_id=id, content=_content(call)))
    return made, Observation(results=results) if results else None


def _step_extra(number: int, entry: Entry, places: Mapping[str, str]) -> StepExtra | None:
    user_calls, observation = _stored_calls(number, entry.user_calls)
    extra = StepExtra(
        response=entry.is_response,
        stop_reason=entry.stop_reason,
        refusal=entry.refusal,
        reasoning="" if entry.source == "agent" else entry.reasoning,
        thread=entry.thread,
        sent=[_sent_part(each, places) for each in entry.sent],
        greeting=entry.is_greeting,
        closing=entry.is_closing,
        tool_calls=user_calls,
        observation=observation,
    )
    return None if extra == StepExtra() else extra


def _sent_part(sent: SentText, places: Mapping[str, str]) -> SentPart:
    if sent.text in places:
        return SentPart(kind=sent.kind, same_as=places[sent.text])
    return SentPart(kind=sent.kind, text=sent.text)


def _content(call: Call) -> str | list[TextPart | ImagePart]:
    if not call.images:
        return call.text
    images = [ImagePart(ImageSource(image.media_type, image.path)) for image in call.images]
    return [TextPart(call.text), *images]


def to_transcript(trajectory: Trajectory) -> Transcript:
    """The inverse of `to_trajectory`, except that only the agent's usage is restored."""
    transcript = Transcript(trajectory.agent.name, [_entry(step) for step in trajectory.steps])
    for tool in trajectory.agent.tool_definitions:
        transcript.tools[str(tool.function.get("name"))] = tool.function
    if trajectory.extra:
        transcript.user_reasoning = trajectory.extra.user_reasoning
        transcript.sent.completeness = trajectory.extra.sent
    _restore_sent(trajectory, transcript)
    totals = trajectory.final_metrics
    if totals:
        used = Usage(
            totals.total_prompt_tokens,
            totals.total_completion_tokens,
            totals.total_cached_tokens,
            totals.total_cost_usd,
        )
        transcript.add_usage("agent", used)
    return transcript


def _restore_sent(trajectory: Trajectory, transcript: Transcript) -> None:
    texts = dict(_texts_by_place(transcript))
    for step, entry in zip(trajectory.steps, transcript.entries, strict=True):
        for part in step.extra.sent if step.extra else ():
            if part.same_as and part.same_as not in texts:
                transcript.sent.completeness = "incomplete"
            entry.sent.append(SentText(part.kind, texts.get(part.same_as, part.text)))


def _entry(step: TrajectoryStep) -> Entry:
    extra = step.extra or StepExtra()
    return Entry(
        step.source,
        step.message,
        _calls(step),
        is_response=extra.response,
        model=step.model_name,
        usage=step.metrics,
        time=step.timestamp,
        reasoning=step.reasoning_content or extra.reasoning,
        refusal=extra.refusal,
        stop_reason=extra.stop_reason,
        thread=extra.thread,
        user_calls=_calls(extra),
        is_greeting=extra.greeting,
        is_closing=extra.closing,
    )


def _calls(holder: TrajectoryStep | StepExtra) -> list[Call]:
    results = holder.observation.results if holder.observation else []
    return [_call(call, result) for call, result in zip(holder.tool_calls, results, strict=True)]


def _call(made: ToolCall, result: CallResult) -> Call:
    call = Call(made.extra.tool, made.arguments, made.extra.gateway, "", made.extra.ok)
    call.own_name = made.function_name if made.extra.own else ""
    if not made.extra.own and made.function_name != wire_name(call.tool):
        call.bare_name = made.function_name
    call.triggers = made.extra.triggers
    call.by = made.extra.by or "agent"
    call.is_undelivered = made.extra.undelivered
    parts = [TextPart(result.content)] if isinstance(result.content, str) else result.content
    for part in parts:
        if isinstance(part, TextPart):
            call.text += part.text
        else:
            call.images.append(ToolImage(part.source.media_type, part.source.path))
    return call

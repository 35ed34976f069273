"""What was said and called in a trial, and its ATIF form."""

from dataclasses import dataclass, field
from typing import Any, Self

from vercel_eval.records.folder import now
from vercel_eval.records.results import Record
from vercel_eval.text import clip
from vercel_eval.version import __version__

MAX_RESULT = 100_000  # characters of one result in the trajectory


def wire_name(tool: str) -> str:
    """`service.tool` as agents see it: providers allow no dot in a name."""
    return tool.replace(".", "__", 1)


def dotted_name(name: str) -> str:
    return name.replace("__", ".", 1)


@dataclass
class Call:
    """Recorded when it is attempted, so a call that never returns is there too."""

    tool: str
    args: dict[str, Any]
    through_gateway: bool = True  # a plan's own `run`, `read` and `write` are not
    text: str = "the call did not finish"
    ok: bool = False

    def finish(self, text: str, *, ok: bool) -> None:
        self.text, self.ok = clip(text, MAX_RESULT), ok


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0  # the cached ones among them
    completion_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = 0.0  # None where a price is not known

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cached_tokens + other.cached_tokens,
            None if self.cost_usd is None or other.cost_usd is None else round(self.cost_usd + other.cost_usd, 9),
        )


@dataclass
class Entry:
    source: str  # system, user or agent
    message: str
    calls: list[Call] = field(default_factory=list)
    is_response: bool = False
    model: str | None = None
    usage: Usage | None = None
    time: str = field(default_factory=now)


@dataclass
class Transcript:
    agent: str
    entries: list[Entry] = field(default_factory=list)

    usage: dict[str, Usage] = field(default_factory=dict)  # by role: agent, user or judge

    def spend(self, role: str, usage: Usage) -> None:
        self.usage[role] = self.usage.get(role, Usage()) + usage

    def reply(self, message: str, model: str, usage: Usage) -> None:
        """One reply of the agent's model. The calls that follow belong to it."""
        self.entries.append(Entry("agent", message, model=model, usage=usage))
        self.spend("agent", usage)

    def say(self, source: str, message: str) -> None:
        last = self.entries[-1] if self.entries else None
        if source == "agent" and last and last.model and last.message == message and not last.calls:
            last.is_response = True
        else:
            self.entries.append(Entry(source, message, is_response=source == "agent"))

    def attempt(self, call: Call) -> Call:
        if self.entries and self.entries[-1].model:
            self.entries[-1].calls.append(call)
        else:
            self.entries.append(Entry("agent", "", [call]))
        return call

    @property
    def responses(self) -> list[str]:
        return [entry.message for entry in self.entries if entry.is_response]

    @property
    def calls(self) -> list[Call]:
        return [call for entry in self.entries for call in entry.calls if call.through_gateway]

    def atif(self, session: str) -> Record:
        entries = self.entries or [Entry("system", "The trial ended before the agent started.")]
        totals = (
            {f"total_{key}": value for key, value in vars(self.usage["agent"]).items()} if "agent" in self.usage else {}
        )
        return {
            "schema_version": "ATIF-v1.8",
            "session_id": session,
            "agent": {"name": self.agent, "version": __version__},
            "steps": [self._step(number, entry) for number, entry in enumerate(entries, 1)],
            **({"final_metrics": totals} if totals else {}),
        }

    @classmethod
    def from_atif(cls, trajectory: Record) -> Self:
        """The inverse of `atif`. Of the usage, a trajectory holds only the agent's."""
        transcript = cls(trajectory["agent"]["name"])
        for step in trajectory["steps"]:
            results = step.get("observation", {}).get("results", [])
            calls = [
                Call(extra["tool"], call["arguments"], extra["gateway"], result["content"], extra["ok"])
                for call, result in zip(step.get("tool_calls", []), results, strict=True)
                for extra in [call["extra"]]
            ]
            responded = step.get("extra", {}).get("response", False)
            model, usage = step.get("model_name"), Usage(**step["metrics"]) if "metrics" in step else None
            transcript.entries.append(
                Entry(step["source"], step["message"], calls, responded, model, usage, step["timestamp"])
            )
        if totals := trajectory.get("final_metrics"):
            transcript.spend("agent", Usage(**{key.removeprefix("total_"): value for key, value in totals.items()}))
        return transcript

    def _step(self, number: int, entry: Entry) -> Record:
        step: Record = {"step_id": number, "timestamp": entry.time, "source": entry.source, "message": entry.message}
        if entry.source == "agent" and self.agent in ("plan", "nop"):
            step["llm_call_count"] = 0
        if entry.model and entry.usage:
            step |= {"model_name": entry.model, "metrics": vars(entry.usage)}
        if entry.is_response:
            step["extra"] = {"response": True}
        if entry.calls:
            calls = {f"call-{number}-{index}": call for index, call in enumerate(entry.calls, 1)}
            step["tool_calls"] = [
                {
                    "tool_call_id": id,
                    "function_name": wire_name(call.tool),
                    "arguments": call.args,
                    "extra": {"tool": call.tool, "gateway": call.through_gateway, "ok": call.ok},
                }
                for id, call in calls.items()
            ]
            step["observation"] = {
                "results": [{"source_call_id": id, "content": call.text} for id, call in calls.items()]
            }
        return step

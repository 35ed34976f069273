"""What was said and called in a trial, and its ATIF form."""

from dataclasses import dataclass, field
from typing import Any

from vercel_eval.records.folder import now
from vercel_eval.records.results import Record
from vercel_eval.text import clip
from vercel_eval.version import __version__

MAX_RESULT = 100_000  # characters of one result in the trajectory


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


@dataclass
class Entry:
    source: str  # system, user or agent
    message: str
    calls: list[Call] = field(default_factory=list)
    is_response: bool = False
    time: str = field(default_factory=now)


@dataclass
class Transcript:
    agent: str
    entries: list[Entry] = field(default_factory=list)

    def say(self, source: str, message: str) -> None:
        self.entries.append(Entry(source, message, is_response=source == "agent"))

    def attempt(self, call: Call) -> Call:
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
        return {
            "schema_version": "ATIF-v1.8",
            "session_id": session,
            "agent": {"name": self.agent, "version": __version__},
            "steps": [self._step(number, entry) for number, entry in enumerate(entries, 1)],
        }

    def _step(self, number: int, entry: Entry) -> Record:
        step: Record = {"step_id": number, "timestamp": entry.time, "source": entry.source, "message": entry.message}
        if entry.source == "agent" and self.agent in ("plan", "nop"):
            step["llm_call_count"] = 0
        if entry.is_response:
            step["extra"] = {"response": True}
        if entry.calls:
            calls = {f"call-{number}-{index}": call for index, call in enumerate(entry.calls, 1)}
            step["tool_calls"] = [
                {
                    "tool_call_id": id,
                    "function_name": call.tool.replace(".", "__", 1),
                    "arguments": call.args,
                    "extra": {"tool": call.tool, "gateway": call.through_gateway, "ok": call.ok},
                }
                for id, call in calls.items()
            ]
            step["observation"] = {
                "results": [{"source_call_id": id, "content": call.text} for id, call in calls.items()]
            }
        return step

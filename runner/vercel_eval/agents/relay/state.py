"""What the traffic so far means for the trial: a limit that is reached, or a provider at fault."""

from dataclasses import dataclass

import anyio

from vercel_eval.agents.budget import check_budget, out_of_steps
from vercel_eval.agents.protocol import Stopped
from vercel_eval.agents.relay.guards import Refused
from vercel_eval.errors import Fault
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.records.types.usage import Usage
from vercel_eval.spec.model import Model
from vercel_eval.text import clip

_MAX_PROBLEM = 1000
_MALFORMED = (400, 422)


@dataclass(frozen=True)
class _Trouble:
    message: str
    time: float
    had_tools: bool
    status: int | None  # with which the provider rejected the request, if it did


class RelayState:
    def __init__(self, model: Model, transcript: Transcript) -> None:
        self.stopped: Stopped | None = None
        self.has_forwarded = False
        self._model = model
        self._transcript = transcript
        self._steps = 0
        self._troubles: list[_Trouble] = []
        self._has_used_tools = False
        self._has_been_answered = False
        self._worked_in_earlier_turn = any(entry.model for entry in transcript.entries)

    def take_step(self) -> None:
        """Count a request. Raises `Refused` if a limit is reached."""
        try:
            check_budget(self._model, self._transcript.usage.get("agent", Usage()))
            if self._steps >= self._model.max_steps:
                raise out_of_steps(self._model)
        except Stopped as limit:
            self.stopped = limit
            raise Refused(400, str(limit)) from None
        self._steps += 1
        self.has_forwarded = True

    def failed(self, problem: str, *, had_tools: bool, status: int | None = None) -> None:
        """A request got no whole reply. It takes no step, and the program may try again.

        `status` is that of a rejection.
        """
        self._steps -= 1
        verb = "rejected the request" if status else "failed"
        message = f"model `{self._model.id}` {verb}: {clip(problem, _MAX_PROBLEM)}"
        self._troubles.append(_Trouble(message, anyio.current_time(), had_tools, status))

    def succeeded(self, sent_at: float, *, had_tools: bool) -> None:
        """A reply makes up for earlier failures, unless only a side request got through."""
        self._has_used_tools |= had_tools
        self._has_been_answered = True
        self._troubles = [
            each
            for each in self._troubles
            if each.time > sent_at or (each.had_tools and not had_tools)
        ]

    def check(self) -> None:
        """Raise `Fault` for a failure of the provider that nothing has made up for."""
        for trouble in self._troubles:
            is_side_request = self._has_used_tools and not trouble.had_tools
            if not ((trouble.status and is_side_request) or self._is_programs_own(trouble)):
                raise Fault(trouble.message)

    def _is_programs_own(self, trouble: _Trouble) -> bool:
        """A reply to a request of the same sort shows that the model and its settings are sound."""
        has_worked = self._has_used_tools if trouble.had_tools else self._has_been_answered
        return trouble.status in _MALFORMED and (has_worked or self._worked_in_earlier_turn)

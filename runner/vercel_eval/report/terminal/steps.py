"""Shows what an agent said and did: all of it at once, or step by step while its trial runs."""

from collections.abc import Sequence
from itertools import islice

from vercel_eval.json_types import JsonObject
from vercel_eval.records.store.following import Update
from vercel_eval.records.types.events import PhaseEnd, TrialRetry
from vercel_eval.records.types.steps import CallStep, MessageStep, ResultStep
from vercel_eval.records.types.transcript import Transcript, TriggerMark
from vercel_eval.report.terminal.screen import Screen, Span, phase_line
from vercel_eval.report.wording import call_title, flatten_arguments, has_multiline_text
from vercel_eval.text import as_text, brief, clip

# These keep one trial readable on a screen.
_MAX_ARGUMENTS = 20
# In characters:
_MAX_MESSAGE = 2000
_MAX_INSTRUCTIONS = 600  # a program's system prompt runs to many pages, the same in every trial
_MAX_PATH = 80
_MAX_CALL_OUTPUT = 600

_CALLED: Span = ("→ ", "green")
_RETURNED: Span = ("← ", "green")
_FAILED: Span = ("✗ ", "red")


class StepPrinter:
    """Prints one trial's steps. Long texts lose their middle, unless `in_full` is set."""

    def __init__(self, screen: Screen, *, in_full: bool) -> None:
        self._screen = screen
        self._in_full = in_full
        self._open_calls: dict[int, str] = {}  # by number, the tool of each call without a result
        self._last_printed_call: int | None = None  # None if anything was printed after it

    def show_transcript(self, transcript: Transcript) -> None:
        for entry in transcript.entries:
            self._show_message(MessageStep.of(entry))
            for call in entry.all_calls:
                title = call_title(call.tool, call.by)
                self._show_call(_CALLED if call.ok else _FAILED, title, call.args)
                self._show_triggers(call.triggers)
                self._show_output(call.text)

    def show_update(self, update: Update) -> None:
        match update:
            case MessageStep():
                self._show_message(update)
            case CallStep():
                self._open_calls[update.call] = call_title(update.tool, update.by or "agent")
                self._show_call(_CALLED, self._open_calls[update.call], update.arguments)
            case ResultStep():
                self._show_result(update)
            case PhaseEnd():
                self._screen.line(*phase_line(update.phase, update.status, update.seconds))
            case TrialRetry():
                self._screen.line(("  retry ", "yellow"), f" after an error in {update.phase}")
        self._last_printed_call = update.call if isinstance(update, CallStep) else None

    def _show_message(self, step: MessageStep) -> None:
        for each in step.instructions:
            self._show_text(each.kind, step.thread, each.text, _MAX_INSTRUCTIONS)
        if step.message:
            self._show_text(step.source, step.thread, step.message, _MAX_MESSAGE)

    def _show_text(self, speaker: str, thread: str, text: str, limit: int) -> None:
        shown = self._shortened(text, limit)
        remarks = [thread] if thread else []
        if shown != text:
            remarks.append("shortened; --full prints all of it")
        remark = f" ({'; '.join(remarks)})" if remarks else ""
        self._screen.line((f"  {speaker}:", "bold"), (remark, "dim"))
        self._screen.block(shown, "  | ")

    def _show_call(self, mark: Span, tool: str, args: JsonObject) -> None:
        screen = self._screen
        if not has_multiline_text(args):
            shown = as_text(args) if self._in_full else brief(args)
            screen.line("  ", mark, (tool, "bold"), f" {shown}")
            return
        screen.line("  ", mark, (tool, "bold"))
        arguments = flatten_arguments(args)
        for path, text in islice(arguments, None if self._in_full else _MAX_ARGUMENTS):
            screen.line((f"    {self._shortened(path, _MAX_PATH)}:", "dim"))
            screen.block(self._shortened(text, _MAX_MESSAGE), "    > ")

    def _show_result(self, result: ResultStep) -> None:
        tool = self._open_calls.pop(result.call, "")
        if not result.ok or result.call != self._last_printed_call:
            self._screen.line("  ", _RETURNED if result.ok else _FAILED, (tool, "bold"))
        self._show_triggers(result.triggers)
        self._show_output(result.text)

    def _show_triggers(self, marks: Sequence[TriggerMark]) -> None:
        for mark in marks:
            self._screen.line((f"    trigger {mark.number}: {', '.join(mark.effects)}", "yellow"))

    def _show_output(self, text: str) -> None:
        self._screen.block(self._shortened(text, _MAX_CALL_OUTPUT), "    | ", "dim")

    def _shortened(self, text: str, limit: int) -> str:
        return text if self._in_full else clip(text, limit)

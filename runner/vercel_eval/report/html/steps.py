"""The lines that show a trial's trajectory."""

from collections.abc import Iterator

from vercel_eval.records.types.transcript import Call, Entry, Transcript
from vercel_eval.report.html.lines import INSTRUCTIONS, Line
from vercel_eval.report.wording import call_title, flatten_arguments

_INSTRUCTION_LABELS = {"system": "system prompt", "injected": "injected instructions"}
_SHORT_SYSTEM_MESSAGE = 300  # characters; a longer one is folded, like a program's system prompt


def step_lines(transcript: Transcript) -> Iterator[Line]:
    for entry in transcript.entries:
        yield from _entry_lines(entry)


def _entry_lines(entry: Entry) -> Iterator[Line]:
    speaker = entry.thread or entry.source
    for sent in entry.instructions:
        yield Line(
            INSTRUCTIONS, f"{entry.thread} {_INSTRUCTION_LABELS[sent.kind]}".strip(), sent.text
        )
    if entry.reasoning:
        yield Line("thought", f"{speaker} thinks", entry.reasoning)
    if entry.refusal:
        yield Line("broke", f"{speaker} refuses", entry.refusal)
    if entry.message:
        is_folded = entry.source == "system" and len(entry.message) > _SHORT_SYSTEM_MESSAGE
        yield Line(INSTRUCTIONS if is_folded else "said", speaker + _remark(entry), entry.message)
    for call in entry.all_calls:
        yield from _call_lines(call)


def _remark(entry: Entry) -> str:
    return " greets" if entry.is_greeting else " ends" if entry.is_closing else ""


def _call_lines(call: Call) -> Iterator[Line]:
    yield Line("call", call_title(call.tool, call.by), "")
    for path, text in flatten_arguments(call.args):
        yield Line("argument", path, text)
    for mark in call.triggers:
        yield Line("thought", f"trigger {mark.number}", ", ".join(mark.effects))
    output = call.text or "(no output)"
    yield Line("result", "result", output) if call.ok else Line("broke", "failed", output)
    for image in call.images:
        yield Line("result", "image", image.path)

"""Writes steps, and what an agent did, as the `plan` of a spec."""

from collections.abc import Iterator, Sequence

from vercel_eval.json_types import JsonObject
from vercel_eval.records.types.transcript import SIDE_THREAD, Call, Transcript
from vercel_eval.spec.model import Step
from vercel_eval.spec.templates.rendering import escape_template, escape_templates_in
from vercel_eval.spec.yaml.writing import to_yaml
from vercel_eval.text import CUT_MARK, printable


def steps_as_yaml(steps: Sequence[Step]) -> str:
    return to_yaml({"plan": [_step_as_mapping(step) for step in steps]})


def _step_as_mapping(step: Step) -> JsonObject:
    content = {}
    if step.content:
        content[step.content.form] = step.source.written if step.source else step.content.value
    options = {
        "exclude": step.source and list(step.source.exclude),
        "by": step.by == "user" and step.by,
        "args": step.args,
        "env": dict(step.env),
        "background": step.background,
        "save": step.save,
        "may_fail": step.may_fail,
        "when": step.when,
        "timeout": step.timeout and f"{step.timeout:g}s",
        "mode": step.mode is not None and f"{step.mode:03o}",
        "literal": step.literal,
    }
    return {step.kind: step.target, **content, **{key: it for key, it in options.items() if it}}


def transcript_as_plan(transcript: Transcript) -> str:
    """A plan, as YAML, that repeats the transcript. Calls that it cannot repeat become comments."""
    pieces = list(_yaml_chunks(transcript))
    has_steps = any(not piece.startswith("#") for piece in pieces)
    lines = [f"  {line}" if line else "" for piece in pieces for line in piece.split("\n")[:-1]]
    return "\n".join(["plan:" if has_steps else "plan: []", *lines]) + "\n"


def _yaml_chunks(transcript: Transcript) -> Iterator[str]:
    for entry in transcript.entries:
        if entry.thread == SIDE_THREAD:
            continue
        for call in entry.all_calls:
            step = _step_for(call)
            if step is None:
                yield _comment(
                    f"left out: {call.own_name or call.tool}, which a plan cannot repeat"
                )
            else:
                yield from _as_yaml(step if call.ok else step | {"may_fail": True})
        if entry.is_response:
            yield from _as_yaml({"respond": escape_template(entry.message)})


def _as_yaml(step: JsonObject) -> Iterator[str]:
    text = to_yaml([step])
    if CUT_MARK.search(text) or "[secret " in text:
        yield _comment("the records lack a part of the next step: fill it in")
    yield text


def _comment(words: str) -> str:
    return f"# {printable(' '.join(words.split()))}\n"


def _step_for(call: Call) -> JsonObject | None:
    """A plan cannot call an agent program's own tools, so such calls become ordinary steps."""
    if call.is_undelivered:
        return None
    if call.through_gateway:
        return {
            "call": call.tool,
            **({"by": "user"} if call.by == "user" else {}),
            **({"args": escape_templates_in(call.args)} if call.args else {}),
        }
    match call.tool, call.args:
        case "run" | "terminal.run", {"command": str() | list() as command}:
            env = {"env": escape_templates_in(call.args["env"])} if "env" in call.args else {}
            if call.tool != "run" and isinstance(command, str) and {";", "\n"} & set(command):
                command = f"set +e\n{command}"  # an agent's shell goes on after a failure
            return {
                "run": command if isinstance(command, str) else escape_templates_in(command),
                **env,
            }
        case "write" | "files.write", {"path": str(path), "text": str(text)}:
            return {"write": path, "text": escape_template(text)}
        case "read" | "files.read", {"path": str(path)}:
            return {"read": path}
        case "files.edit", {"path": str(), "old": str(), "new": str()}:
            return {"call": call.tool, "args": escape_templates_in(call.args)}
    return None

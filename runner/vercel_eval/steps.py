"""Carries out the steps that `seed`, `agent.plan`, `state` and `ready` share."""

import json
import posixpath
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import anyio

from vercel_eval.gateway.tools import ToolResult
from vercel_eval.sandbox.channels import Output
from vercel_eval.sandbox.link import Declined
from vercel_eval.sandbox.session import MAX_OUTPUT, File, Sandbox
from vercel_eval.spec.model import Step
from vercel_eval.spec.sources import Source
from vercel_eval.spec.templates import render, render_command, render_env, render_text
from vercel_eval.text import clip, parse_json

Scope = Mapping[str, Any]
Caller = Callable[[str, Mapping[str, Any], float | None], Awaitable[ToolResult]]


@dataclass(frozen=True)
class Outcome:
    text: str = ""  # what a `state` parses
    failure: str | None = None
    saved: Mapping[str, Any] = field(default_factory=dict)
    missing: bool = False  # the file of a `read` does not exist

    @property
    def log(self) -> str:
        return self.text + str(self.saved.get("stderr", ""))


@dataclass(frozen=True)
class Stage:
    """Where steps are carried out, and on whose behalf."""

    sandboxes: Mapping[str, Sandbox]
    call: Caller
    group: str = "runner"
    limit: int = MAX_OUTPUT


def files_of(source: Source, target: str) -> Iterator[File]:
    for file in source.files:
        name = file.name or (source.path.name if target.endswith("/") or target == "." else "")
        yield File(posixpath.join(target, name) if name else target, file.path, file.executable, file.link)


def complaint(output: Output, timeout: float | None) -> str | None:
    """Why a command counts as failed, with the end of what it said."""
    if not output.timed_out and output.exit_code == 0:
        return None
    what = f"timed out after {timeout:g}s" if output.timed_out else f"exited with {output.exit_code}"
    said = output.stderr.strip() or output.stdout.strip()
    if "\n" in said:  # the last line most often has the cause, and a summary shows only our first
        return f"{what}: {clip(said.splitlines()[-1], 200)}\n{clip(said, 600)}"
    return f"{what}: {clip(said, 600)}" if said else what


def arguments(step: Step, scope: Scope) -> dict[str, Any]:
    """What a step is given, rendered. Raises TemplateError."""
    if step.kind == "call":
        return dict(render(step.args, scope))
    if step.kind == "run":
        command = step.target if isinstance(step.target, str) else render_command(step.target, scope)
        return {"command": command, **({"env": render_env(step.env, scope)} if step.env else {})}
    match step.content:
        case ("text", text):
            return {"path": step.target, "text": render_text(text, scope)}
        case ("json", value):
            return {"path": step.target, "text": json.dumps(render(value, scope), ensure_ascii=False) + "\n"}
    return {"path": step.target}


async def perform(step: Step, given: Mapping[str, Any], stage: Stage) -> Outcome:
    """A step that fails gives an outcome. Only a fault of the harness raises."""
    if step.kind == "call":
        return await _call(step, given, stage)
    if step.kind == "run":
        return await _run(step, given, stage)
    try:
        with anyio.fail_after(step.timeout):
            return await _transfer(step, given, stage.sandboxes[step.sandbox])
    except Declined as error:
        return Outcome(
            failure=f"cannot {step.kind} `{step.target}`: {error}", saved={"text": ""}, missing=error.missing
        )
    except TimeoutError:
        return Outcome(failure=f"`{step.kind}: {step.target}` timed out after {step.timeout:g}s", saved={"text": ""})


async def _call(step: Step, given: Mapping[str, Any], stage: Stage) -> Outcome:
    result = await stage.call(step.target, given, step.timeout)
    data = result.data
    if data is None:
        with suppress(ValueError):
            data = parse_json(result.text)
    failure = None
    if result.is_error:
        failure = clip(
            result.text if f"`{step.target}`" in result.text else f"`{step.target}` failed: {result.text}", 600
        )
    return Outcome(result.text, failure, {"text": result.text, "data": data, "is_error": result.is_error})


async def _run(step: Step, given: Mapping[str, Any], stage: Stage) -> Outcome:
    sandbox, command = stage.sandboxes[step.sandbox], given["command"]
    argv = ["sh", "-c", command] if isinstance(command, str) else command
    options = {"env": given.get("env"), "timeout": step.timeout, "group": stage.group, "limit": stage.limit}
    if step.background and await sandbox.missing(argv[:1], given.get("env", {}).get("PATH")):  # nobody would hear of it
        return Outcome(
            failure=f"{argv[0]}: not found", saved={"stdout": "", "stderr": "", "exit_code": 127, "truncated": False}
        )
    output = sandbox.start(argv, **options).output if step.background else await sandbox.run(argv, **options)  # type: ignore[arg-type]
    failure = None if step.background else complaint(output, step.timeout)
    saved = {name: getattr(output, name) for name in ("stdout", "stderr", "exit_code", "truncated")}
    return Outcome(output.stdout, failure and f"the command {failure}", saved)


async def _transfer(step: Step, given: Mapping[str, Any], sandbox: Sandbox) -> Outcome:
    if step.kind == "read":
        text = (await sandbox.read(step.target)).decode(errors="replace")
        return Outcome(text, saved={"text": text})
    if step.content and step.content[0] == "from":
        await sandbox.write(files_of(step.content[1], step.target))
    else:
        await sandbox.write([File(step.target, given["text"].encode(errors="replace"))])
    return Outcome()

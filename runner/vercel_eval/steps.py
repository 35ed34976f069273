"""Carries out the steps that `seed`, `agent.plan`, `state`, `ready` and `reset` share."""

import json
import posixpath
from collections.abc import Awaitable, Callable, Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from vercel_eval.gateway.interface import ToolResult, ToolServer
from vercel_eval.gateway.tools import call_tool
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.sandbox.channels import Output
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import MAX_OUTPUT, File, Sandbox
from vercel_eval.spec.host.sources import Source
from vercel_eval.spec.model import Step
from vercel_eval.spec.templates.rendering import render, render_command, render_env, render_text
from vercel_eval.text import clip, parse_json
from vercel_eval.timeouts import stall_tolerant_timeout

Scope = Mapping[str, Json]  # the names that templates can use
ToolCaller = Callable[[str, Mapping[str, Json], float | None], Awaitable[ToolResult]]

_NOT_FOUND = 127  # a shell's exit code for a missing program


@dataclass(frozen=True)
class StepResult:
    text: str = ""  # what a `state` parses
    failure: str | None = None
    saved: JsonObject = field(default_factory=dict)  # what `save` gives to later templates
    missing: bool = False  # the file of a `read` does not exist

    @property
    def exit_code(self) -> int | None:
        """Of a `run`."""
        code = self.saved.get("exit_code")
        return code if isinstance(code, int) else None

    @property
    def log(self) -> str:
        return self.text + str(self.saved.get("stderr", ""))


@dataclass(frozen=True)
class StepContext:
    """Where steps are carried out, and on whose behalf."""

    sandboxes: Mapping[str, Sandbox]
    call: ToolCaller
    group: str = "runner"  # of the processes that the steps start
    limit: int = MAX_OUTPUT

    @classmethod
    def for_runner(
        cls, sandboxes: Mapping[str, Sandbox], servers: Mapping[str, ToolServer]
    ) -> Self:
        """A stage on which every tool can be called, and no call is recorded."""
        return cls(sandboxes, partial(call_tool, servers))


def render_arguments(step: Step, scope: Scope) -> JsonObject:
    """What a step is given, rendered, as the trajectory shows it. Raises `TemplateError`."""
    if step.kind == "call":
        return dict(render(step.args, scope))
    if step.kind == "run":
        is_script = isinstance(step.target, str)
        given = {"command": step.target if is_script else render_command(step.target, scope)}
        if step.env:
            given["env"] = render_env(step.env, scope)
        return given
    match step.content:
        case ("text", text):
            return {"path": step.target, "text": render_text(text, scope)}
        case ("json", value):
            text = json.dumps(render(value, scope), ensure_ascii=False) + "\n"
            return {"path": step.target, "text": text}
    return {"path": step.target}


async def perform_step(step: Step, given: JsonObject, stage: StepContext) -> StepResult:
    """Carry out `step` with its `render_arguments`. A step that fails gives a result; a `Fault` raises."""
    if step.kind == "call":
        return await _call(step, given, stage)
    if step.kind == "run":
        return await _run(step, given, stage)
    try:
        with stall_tolerant_timeout(step.timeout):
            return await _transfer(step, given, stage.sandboxes[step.sandbox])
    except OperationFailed as error:
        failure = f"cannot {step.kind} `{step.target}`: {error}"
        return StepResult(failure=failure, saved={"text": ""}, missing=error.missing)
    failure = f"`{step.kind}: {step.target}` timed out after {step.timeout:g}s"
    return StepResult(failure=failure, saved={"text": ""})


def files_to_upload(source: Source, target: str) -> Iterator[File]:
    """The files of `source`, at their places under `target` in a sandbox."""
    target_is_folder = target.endswith("/") or target == "."
    for file in source.files:
        if file.name:
            path = posixpath.join(target, file.name)
        elif target_is_folder:
            path = posixpath.join(target, source.path.name)
        else:
            path = target
        yield File(path, file.path, file.executable, file.link)


def strict_script(script: str) -> list[str]:
    """The arguments that run a script of the spec, so that it ends at a command that fails."""
    return ["sh", "-ec", script]


def describe_failure(
    output: Output, timeout: float | None, allowed: Container[int] = (0,)
) -> str | None:
    """Why a command counts as failed, with the end of what it said. None if it succeeded."""
    if output.timed_out:
        what = f"timed out after {timeout:g}s"
    elif output.exit_code not in allowed:
        what = f"exited with {output.exit_code}"
    else:
        return None
    said = output.stderr.strip() or output.stdout.strip()
    if not said:
        return what
    if "\n" not in said:
        return f"{what}: {clip(said, 600)}"
    # A summary shows only our first line, and the command's last most often has the cause.
    return f"{what}: {clip(said.splitlines()[-1], 200)}\n{clip(said, 600)}"


async def _call(step: Step, given: JsonObject, stage: StepContext) -> StepResult:
    result = await stage.call(step.target, given, step.timeout)
    data = result.data
    if data is None and step.save:  # a large state would be parsed twice
        with suppress(ValueError):
            data = parse_json(result.text)
    saved = {"text": result.text, "data": data, "is_error": result.is_error}
    if not result.is_error:
        return StepResult(result.text, saved=saved)
    failure = result.text
    if f"`{step.target}`" not in failure:
        failure = f"`{step.target}` failed: {failure}"
    return StepResult(result.text, clip(failure, 600), saved)


async def _run(step: Step, given: JsonObject, stage: StepContext) -> StepResult:
    sandbox = stage.sandboxes[step.sandbox].as_user(step.user)
    command = given["command"]
    argv = strict_script(command) if isinstance(command, str) else command
    env = given.get("env", {})
    if not step.background:
        output = await sandbox.run(
            argv, env=env, timeout=step.timeout, group=stage.group, limit=stage.limit
        )
        failure = describe_failure(output, step.timeout)
        return StepResult(output.stdout, failure and f"the command {failure}", _saved(output))
    # Nothing waits for a background command, so its program is looked for beforehand.
    if await sandbox.missing(argv[:1], env.get("PATH")):
        output = Output("", "", _NOT_FOUND, timed_out=False, truncated=False)
        return StepResult(failure=f"{argv[0]}: not found", saved=_saved(output))
    process = sandbox.start(
        argv, env=env, timeout=step.timeout, group=stage.group, limit=stage.limit
    )
    return StepResult(saved=_saved(process.output))


def _saved(output: Output) -> JsonObject:
    return {
        "stdout": output.stdout,
        "stderr": output.stderr,
        "exit_code": output.exit_code,
        "truncated": output.truncated,
    }


async def _transfer(step: Step, given: JsonObject, sandbox: Sandbox) -> StepResult:
    if step.kind == "read":
        text = (await sandbox.read(step.target)).decode(errors="replace")
        return StepResult(text, saved={"text": text})
    if step.source:
        await sandbox.write(files_to_upload(step.source, step.target))
    else:
        await sandbox.write([File(step.target, given["text"].encode(errors="replace"))])
    return StepResult()

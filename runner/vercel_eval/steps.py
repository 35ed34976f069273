"""Performs the steps of a spec, as in `seed`, `agent.plan`, `state`, `ready` and `reset`."""

import json
import posixpath
import time
from collections.abc import Awaitable, Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Self, Unpack

from vercel_eval.errors import Fault
from vercel_eval.gateway.interface import ToolResult, ToolServer
from vercel_eval.gateway.tools import call_tool
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.sandbox.channels import Output
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import MAX_OUTPUT, File, Sandbox, StartOptions
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.model import Step
from vercel_eval.spec.templates.rendering import render, render_text
from vercel_eval.text import clip, parse_json
from vercel_eval.timeouts import PauseMeter, is_decisive, stall_tolerant_timeout

Scope = Mapping[str, Json]  # the names that templates can use
ToolCaller = Callable[[str, Mapping[str, Json], float | None], Awaitable[ToolResult]]

_NOT_FOUND = 127  # a shell's exit code for a missing program


@dataclass(frozen=True)
class StepResult:
    text: str = ""  # the stdout, file content or tool result, which a `state` parses
    failure: str | None = None  # why the step failed
    saved: JsonObject = field(default_factory=dict)  # what `save` gives to later templates
    missing: bool = False  # the file of a `read` does not exist

    @property
    def exit_code(self) -> int | None:
        """The exit code of a `run` step, or None for any other step."""
        code = self.saved.get("exit_code")
        return code if isinstance(code, int) else None

    @property
    def log(self) -> str:
        return self.text + str(self.saved.get("stderr", ""))


@dataclass(frozen=True)
class StepContext:
    """The sandboxes and tools that steps act on."""

    sandboxes: Mapping[str, Sandbox]
    call: ToolCaller
    group: str = "runner"  # the process group of the commands that the steps start
    max_output: int = MAX_OUTPUT  # bytes that are kept of a command's output
    servers: Mapping[str, ToolServer] = field(default_factory=dict)  # only for the runner's steps

    @classmethod
    def for_runner(
        cls, sandboxes: Mapping[str, Sandbox], servers: Mapping[str, ToolServer]
    ) -> Self:
        """A context for the runner's own steps: any tool can be called, and no call is recorded."""
        return cls(sandboxes, partial(call_tool, servers), servers=servers)


def render_arguments(step: Step, scope: Scope) -> JsonObject:
    """Render a step's arguments, as the trajectory shows them. Raises `TemplateError`."""
    as_value = deepcopy if step.literal else partial(render, scope=scope)
    as_text = str if step.literal else partial(render_text, scope=scope)
    if step.kind == "call":
        return dict(as_value(step.args))
    if step.kind == "run":
        is_script = isinstance(step.target, str)
        arguments: JsonObject = {
            "command": step.target if is_script else list(map(as_text, step.target))
        }
        if step.env:
            arguments["env"] = {name: as_text(value) for name, value in step.env.items()}
        return arguments
    if step.kind == "respond":
        return {"text": as_text(step.target)}
    arguments = {"path": step.target}
    match step.content:
        case ("text", text):
            arguments["text"] = as_text(text)
        case ("json", value):
            arguments["text"] = json.dumps(as_value(value), ensure_ascii=False) + "\n"
        case ("link" | "folder" as form, value):
            arguments[form] = value
    if step.mode is not None:
        arguments["mode"] = f"{step.mode:03o}"
    return arguments


async def perform_step(step: Step, arguments: JsonObject, context: StepContext) -> StepResult:
    """Perform `step` with the `arguments` that `render_arguments` gave.

    A step that fails returns a result with `failure` set. A broken harness raises `Fault`.
    """
    if step.kind == "call":
        return await _call(step, arguments, context)
    if step.kind == "run":
        return await _run(step, arguments, context)
    try:
        with stall_tolerant_timeout(step.timeout):
            return await _file_step(step, arguments, context.sandboxes[step.sandbox])
    except OperationFailed as error:
        failure = f"cannot {step.kind} `{step.target}`: {error}"
        return StepResult(failure=failure, saved={"text": ""}, missing=error.missing)
    failure = f"`{step.kind}: {step.target}` timed out after {step.timeout:g}s"
    return StepResult(failure=failure, saved={"text": ""})


def files_to_upload(source: Source, target: str) -> Iterator[File]:
    """The files of `source`, each with its destination under `target` in a sandbox."""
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
    """The argv that runs a spec's shell script and stops at the first command that fails."""
    return ["sh", "-ec", script]


async def run_command(
    sandbox: Sandbox, argv: Sequence[str], **options: Unpack[StartOptions]
) -> Output:
    """Run a step's or a grader's command. Raises `Fault` if a wait may have made it time out.

    The sandbox enforces the timeout, so the backend's waits can hold up only a command's `reach`.
    """
    pauses = PauseMeter()
    started = time.monotonic()
    output = await sandbox.run(argv, **options)
    timeout = options.get("timeout")
    if timeout and output.timed_out and sandbox.has_reach:
        # The time beyond the timeout was spent before the command began, or after it ended.
        waits = pauses.seconds - (time.monotonic() - started - timeout)
        if is_decisive(waits, used=timeout, limit=timeout):
            raise Fault(
                f"a command timed out after {timeout:g}s, while its connections waited "
                f"{waits:.1f}s for a rate limit, so it cannot be known whether it was too slow"
            )
    return output


def describe_failure(
    output: Output, timeout: float | None, allowed: Container[int] = (0,)
) -> str | None:
    """Say why a command counts as failed, quoting its output. None if the command succeeded."""
    if output.timed_out:
        what = f"timed out after {timeout:g}s"
    elif output.exit_code not in allowed:
        what = f"exited with {output.exit_code}"
    else:
        return None
    printed = output.stderr.strip() or output.stdout.strip()
    if not printed:
        return what
    if "\n" not in printed:
        return f"{what}: {clip(printed, 600)}"
    # A run's summary shows only the first line of this message, so the command's last line, which
    # most often names the cause, goes there.
    return f"{what}: {clip(printed.splitlines()[-1], 200)}\n{clip(printed, 600)}"


async def _call(step: Step, arguments: JsonObject, context: StepContext) -> StepResult:
    result = await context.call(step.target, arguments, step.timeout)
    original = result.original or result
    data = original.data
    if data is None and step.save:  # only for `save`, or a large state would be parsed twice
        with suppress(ValueError):
            data = parse_json(original.text)
    saved = {"text": result.text, "data": data, "is_error": result.is_error}
    if not result.is_error:
        return StepResult(result.text, saved=saved)
    failure = result.text
    if f"`{step.target}`" not in failure:
        failure = f"`{step.target}` failed: {failure}"
    return StepResult(result.text, clip(failure, 600), saved)


async def _run(step: Step, arguments: JsonObject, context: StepContext) -> StepResult:
    sandbox = context.sandboxes[step.sandbox].as_user(step.user)
    command = arguments["command"]
    argv = strict_script(command) if isinstance(command, str) else command
    env = arguments.get("env", {})
    if not step.background:
        output = await run_command(
            sandbox,
            argv,
            env=env,
            timeout=step.timeout,
            group=context.group,
            limit=context.max_output,
        )
        failure = describe_failure(output, step.timeout)
        return StepResult(
            output.stdout, failure and f"the command {failure}", _saved_values(output)
        )
    # Nothing waits for a background command, so its program is looked for beforehand.
    if await sandbox.missing_programs(argv[:1], env.get("PATH")):
        output = Output("", "", _NOT_FOUND, timed_out=False, truncated=False)
        return StepResult(failure=f"{argv[0]}: not found", saved=_saved_values(output))
    process = sandbox.start(
        argv, env=env, timeout=step.timeout, group=context.group, limit=context.max_output
    )
    return StepResult(saved=_saved_values(process.output))


def _saved_values(output: Output) -> JsonObject:
    """What `save` on a `run` step gives to later templates."""
    return {
        "stdout": output.stdout,
        "stderr": output.stderr,
        "exit_code": output.exit_code,
        "truncated": output.truncated,
    }


async def _file_step(step: Step, arguments: JsonObject, sandbox: Sandbox) -> StepResult:
    if step.kind == "read":
        text = (await sandbox.read(step.target)).decode(errors="replace")
        return StepResult(text, saved={"text": text})
    if step.kind == "remove":
        await sandbox.remove([_entry_path(step.target)])
    else:
        await sandbox.write(_files_of(step, arguments))
    return StepResult()


def _files_of(step: Step, arguments: JsonObject) -> Iterable[File]:
    if step.source:
        files: Iterable[File] = files_to_upload(step.source, step.target)
    else:
        content = arguments.get("text", "").encode(errors="replace")
        is_folder = "folder" in arguments
        files = [File(step.target, content, link=arguments.get("link"), is_folder=is_folder)]
    if not step.replaces:
        return files
    return [
        replace(file, path=_entry_path(file.path), executable=False, mode=step.mode, replaces=True)
        for file in files
    ]


def _entry_path(path: str) -> str:
    """`path` without a final slash, with which it would name a link's target and not the link."""
    return str(PurePosixPath(path))

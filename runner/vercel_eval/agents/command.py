"""An agent that is a program in the agent's sandbox."""

import itertools
import json
import posixpath
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from typing import TYPE_CHECKING

import anyio
import click

from vercel_eval.agents.protocol import Assignment, Stopped
from vercel_eval.agents.skills import install_skills
from vercel_eval.agents.task_env import with_relay_variables
from vercel_eval.errors import Fault
from vercel_eval.sandbox.agent_prefix import with_agent_path
from vercel_eval.sandbox.channels import CANNOT_START, STDERR, Output
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import File, Sandbox
from vercel_eval.spec.model import Program
from vercel_eval.spec.templates.rendering import (
    TemplateError,
    render_command,
    render_env,
    render_text,
)

if TYPE_CHECKING:
    from vercel_eval.agents.relay.server import Relay

_MAX_QUOTED_OUTPUT = 500  # characters from the end of a program's output, for an error's message
_LAST_OUTPUT_SECONDS = 5  # for a killed program's output; a lost sandbox must not hang the trial
_TURN_VARIABLES = ("PROMPT_FILE", "SYSTEM_FILE", "MCP_CONFIG", "MCP_URL", "STATE_DIR", "TURN")
_GREETED = "You have already opened the conversation with this message:\n\n"


async def command(assignment: Assignment) -> None:
    """Run `agent.command` once for each turn, and take its stdout as the agent's answer."""
    # Imported here because `mcp` is slow to load, and this module is loaded before a run starts.
    from vercel_eval.gateway.server.serve import serve

    program = assignment.spec.command
    sandbox = assignment.sandbox
    if program is None:
        raise Fault("the spec has no `agent.command`")
    try:
        argv = render_command(program.run, assignment.scope)
        env = render_env(program.env, assignment.scope)
    except TemplateError as error:
        raise Fault(f"`agent.command`: {error}", at=program.at) from None
    await _require_program(assignment, program, argv[0], env)
    if assignment.spec.install:
        argv = with_agent_path(argv)
    system = render_text(assignment.spec.system, assignment.scope)
    if assignment.greeting:  # a program has no history in which the greeting could be put
        system = f"{system}\n\n{_GREETED}{assignment.greeting}".lstrip()
        env = {"GREETING": assignment.greeting, **env}
    if system:
        assignment.transcript.add_system_prompt(system)

    if assignment.spec.keep_processes:
        env = {"KEEP_PROCESSES": "1", **env}
    if assignment.files:
        env = {"AGENT_FILES": "\n".join(assignment.files), **env}

    skills_env = await install_skills(assignment, program, env)

    message = assignment.prompt
    async with (
        serve(assignment.gateway, sandbox) as url,
        _open_relay_if_needed(assignment, program) as relay,
    ):
        if relay:
            replaced = (*_TURN_VARIABLES, *skills_env)
            env = await with_relay_variables(sandbox, relay.env, env, replaced)
        env = env | skills_env
        for turn in itertools.count(1):
            turn_env = await _write_turn_inputs(sandbox, message, system, url, turn)
            env.setdefault("STATE_DIR", posixpath.dirname(turn_env["PROMPT_FILE"]))
            if relay:
                relay.recorder.begin_turn(message)
            output = await _run_turn(assignment, program, argv, env | turn_env, relay)
            if relay:
                await relay.end_turn(output.stdout)
                _require_reply(program, relay, f"exited with {output.exit_code}", output)
            if output.exit_code != 0 or (relay and relay.state.limit_reached):
                break
            reply = await assignment.respond(output.stdout)
            if reply is None:
                return
            message = reply

    if not relay and turn == 1 and not assignment.transcript.calls:
        _raise_if_never_started(program, output)
    _record_final_output(assignment, output)
    if relay and relay.state.limit_reached:
        raise relay.state.limit_reached
    raise Stopped(f"the agent exited with {output.exit_code}", program.at)


async def _require_program(
    assignment: Assignment, program: Program, name: str, env: Mapping[str, str]
) -> None:
    sandbox = assignment.sandbox
    if assignment.spec.install:
        lookup = with_agent_path(["sh", "-c", 'command -v "$0"', name])
        is_missing = (await sandbox.run(lookup, env=env)).exit_code != 0
    else:
        is_missing = bool(await sandbox.missing_programs([name], env.get("PATH")))
    if is_missing:
        message = f"the agent needs `{name}`, which sandbox `{sandbox.link.name}` does not have"
        raise Fault(message, at=program.at)


def _raise_if_never_started(program: Program, output: Output) -> None:
    """Raise `Fault` if a script that ended in its first turn, with no call, failed to start."""
    if isinstance(program.run, str) and output.exit_code in CANNOT_START and not output.stdout:
        raise Fault(
            f"the agent exited with {output.exit_code}, as a shell does that cannot start a "
            f"program: {_last_words(output)}",
            at=program.at,
        )


def _require_reply(program: Program, relay: "Relay", ending: str, output: Output) -> None:
    """Raise `Fault` if the program has had no reply, since its model then had no part in it."""
    if relay.state.has_reply or relay.state.limit_reached:
        return
    if relay.state.last_failure:
        cause = relay.state.last_failure
    elif relay.state.has_forwarded:
        cause = "the model's first reply did not come in time"
    elif relay.last_refusal:
        cause = f"the relay refused the agent's request: {relay.last_refusal}"
    else:
        cause = "the agent never asked its model"
    raise Fault(
        f"{cause}; the program {ending}, having printed: {_last_words(output)}", at=program.at
    )


def _last_words(output: Output) -> str:
    """The ends of both streams, since programs differ in which one gets their errors."""
    streams = (click.unstyle(output.stdout), click.unstyle(output.stderr))
    ends = (text.strip()[-_MAX_QUOTED_OUTPUT:] for text in streams)
    return "\n".join(filter(None, ends)) or "nothing"


def _open_relay_if_needed(
    assignment: Assignment, program: Program
) -> AbstractAsyncContextManager["Relay | None"]:
    if program.model is None:
        return nullcontext()
    from vercel_eval.agents.relay.server import open_relay  # the providers' SDKs are slow to load

    return open_relay(assignment, program, program.model)


async def _write_turn_inputs(
    sandbox: Sandbox, message: str, system: str, url: str, turn: int
) -> dict[str, str]:
    """Write the prompts and the MCP configuration, and return the variables that name the files."""
    servers = {"mcpServers": {"gateway": {"type": "http", "url": url}}}
    try:
        folder = await sandbox.make_scratch_folder()
        files = {
            "PROMPT_FILE": File(f"{folder}/prompt.txt", message.encode(errors="replace")),
            "SYSTEM_FILE": File(f"{folder}/system.txt", system.encode(errors="replace")),
            "MCP_CONFIG": File(f"{folder}/mcp.json", json.dumps(servers).encode()),
        }
        await sandbox.write(list(files.values()))
    except OperationFailed as error:
        problem = f"cannot write the agent's prompt: {error}"
        # After the first turn, it is the agent that has filled the disk.
        raise (Fault(problem) if turn == 1 else Stopped(problem)) from None
    return {name: file.path for name, file in files.items()} | {"MCP_URL": url, "TURN": str(turn)}


async def _run_turn(
    assignment: Assignment,
    program: Program,
    argv: Sequence[str],
    env: Mapping[str, str],
    relay: "Relay | None",
) -> Output:
    """Run one turn. If time runs out, kill the program and record what it has printed."""

    def log(stream: int, data: bytes) -> None:
        if stream == STDERR:
            assignment.log(stream, data)

    process = assignment.sandbox.start(
        argv, env=env, group="agent", listener=log, keep_servers=assignment.spec.keep_processes
    )
    try:
        return await process.wait()
    except anyio.get_cancelled_exc_class():
        process.kill()
        with anyio.move_on_after(_LAST_OUTPUT_SECONDS, shield=True), suppress(Fault):
            await process.wait()  # for the output that is still on its way
        process.flush()
        _record_final_output(assignment, process.output)
        if relay and assignment.clock.cancel_called:
            _require_reply(program, relay, "ran out of time", process.output)
        raise


def _record_final_output(assignment: Assignment, output: Output) -> None:
    """Record the output without `respond`, which would ask the user for a reply nobody reads."""
    if output.stdout:
        assignment.transcript.add_message("agent", output.stdout)

"""An agent that is a program in the agent's sandbox."""

import itertools
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

import anyio

from vercel_eval.agents.protocol import Assignment, Stopped
from vercel_eval.errors import Fault
from vercel_eval.programs import blamed, missing_programs
from vercel_eval.sandbox.channels import Output
from vercel_eval.sandbox.link import Declined
from vercel_eval.sandbox.session import File, Sandbox
from vercel_eval.spec.templates import TemplateError, render_command, render_env


async def command(assignment: Assignment) -> None:
    from vercel_eval.gateway.serve import serve  # `mcp` is slow to import, and admission loads this module

    program, sandbox = assignment.spec.command, assignment.sandbox
    if program is None:
        raise Fault("the spec has no `agent.command`")
    try:
        argv, env = render_command(program.run, assignment.scope), render_env(program.env, assignment.scope)
    except TemplateError as error:
        raise Fault(f"`agent.command`: {error}", at=program.at) from None
    missing = await missing_programs(sandbox, assignment.scope, program.run, program.env, {})

    message = assignment.prompt
    async with serve(assignment.gateway, sandbox) as url:
        for turn in itertools.count(1):
            try:
                given = await _hand_over(sandbox, message, url)
            except Declined as error:
                blame = Fault if turn == 1 else Stopped  # later, it is the agent that filled the disk
                raise blame(f"cannot write the agent's prompt: {error}") from None
            output = await _run(assignment, argv, {**env, **given, "TURN": str(turn)})
            if output.exit_code != 0:
                break
            if (reply := await assignment.respond(output.stdout)) is None:
                return
            message = reply

    unstarted = turn == 1 and output.exit_code == 127 and not output.stdout and not assignment.transcript.calls
    if unstarted and (name := blamed(program.run, output, missing)):
        raise Fault(f"the agent needs `{name}`, which sandbox `{sandbox.link.name}` does not have", at=program.at)
    _last_words(assignment, output)
    raise Stopped(f"the agent exited with {output.exit_code}", program.at)


async def _hand_over(sandbox: Sandbox, message: str, url: str) -> dict[str, str]:
    folder = await sandbox.scratch()
    prompt, config = f"{folder}/prompt.txt", f"{folder}/mcp.json"
    servers = {"mcpServers": {"gateway": {"type": "http", "url": url}}}
    await sandbox.write([File(prompt, message.encode(errors="replace")), File(config, json.dumps(servers).encode())])
    return {"PROMPT_FILE": prompt, "MCP_URL": url, "MCP_CONFIG": config}


async def _run(assignment: Assignment, argv: Sequence[str], env: Mapping[str, str]) -> Output:
    def log(stream: int, data: bytes) -> None:
        if stream == 2:
            assignment.log(stream, data)

    process = assignment.sandbox.start(argv, env=env, group="agent", listener=log)
    try:
        return await process.wait()
    except anyio.get_cancelled_exc_class():
        process.kill()
        with anyio.move_on_after(5, shield=True), suppress(Fault):
            await process.wait()  # for the output that is still on its way
        process.flush()
        _last_words(assignment, process.output)
        raise


def _last_words(assignment: Assignment, output: Output) -> None:
    """Not through `respond`, which would ask the user for a reply that nobody reads."""
    if output.stdout:
        assignment.transcript.say("agent", output.stdout)

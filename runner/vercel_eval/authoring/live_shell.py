"""`shell --live`: a shell in a seeded sandbox, with commands to call tools and try checks."""

import json
import shlex
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from importlib.resources import files
from typing import NamedTuple

from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteReceiveStream
from msgspec import structs

from vercel_eval.agents.protocol import Agent, Assignment
from vercel_eval.authoring.tools import format_listing, list_tools
from vercel_eval.checks.verdict import decide
from vercel_eval.errors import Fault, explain
from vercel_eval.network.allowlist import Address
from vercel_eval.network.port_listeners import PortListeners
from vercel_eval.records.codec import to_json
from vercel_eval.sandbox.python_search import python_script
from vercel_eval.sandbox.session import File, Sandbox
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.text import format_score, indented_json, parse_json, printable
from vercel_eval.trial.checking import apply_checks, read_and_record_states
from vercel_eval.trial.context import Trial, TrialHooks
from vercel_eval.trial.measuring import measure_metrics

HELP = """\
  prompt             the task
  tools              what the agent can call
  call TOOL [JSON]   call one, as in: call shop.find '{"id": 1}'
  user TOOL [JSON]   call one of the user's tools
  respond TEXT       give an answer
  state              what the checks would read now
  check              try the checks; a grader's changes to a sandbox stay"""
_COMMANDS = ("prompt", "tools", "call", "user", "respond", "state", "check")
_MAX_REQUEST = 2**24  # bytes; more than a command line can hold

Attach = Callable[[Sandbox], Awaitable[int]]


class _Reply(NamedTuple):
    text: str
    code: int = 0


class LiveShell(TrialHooks):
    """Runs the author's shell in place of the agent. `attach` runs it and returns its exit code."""

    should_grade = False

    def __init__(self, sandbox: str, attach: Attach) -> None:
        self._sandbox = sandbox
        self._attach = attach
        self.code: int | None = None

    def sandboxes_used(self, spec: TrialSpec) -> list[str]:
        return [self._sandbox]

    async def run_agent(self, trial: Trial, agent: Agent, assignment: Assignment) -> None:
        is_agent_sandbox = self._sandbox == assignment.spec.sandbox
        sandbox = assignment.sandbox if is_agent_sandbox else trial.sandboxes[self._sandbox]
        port_listeners = PortListeners(sandbox.link, trial.run.tasks, trial.router.note_error)
        try:
            port = await port_listeners.open(
                Address("127.0.0.1", 0), _CommandServer(trial, assignment).serve
            )
            as_author = sandbox.as_user(None)
            as_author.env = {**sandbox.env, **await _install_commands(sandbox, port)}
            with assignment.off_the_clock():
                self.code = await self._attach(as_author)
        finally:
            port_listeners.close()


async def _install_commands(sandbox: Sandbox, port: int) -> Mapping[str, str]:
    """Put the commands in the sandbox, and return the environment variables that they need."""
    folder = await sandbox.make_scratch_folder()
    source = files("vercel_eval.authoring").joinpath("forward_command.py").read_text("utf-8")
    for name in _COMMANDS:
        script = python_script(f'-c {shlex.quote(source)} {name} "$@"')
        await sandbox.write([File(f"{folder}/{name}", f"#!/bin/sh\n{script}".encode(), True)])
    path = await sandbox.run(["sh", "-c", 'printf %s "$PATH"'])
    return {"PATH": f"{folder}:{path.stdout}", "VERCEL_EVAL_PORT": str(port)}


class _CommandServer:
    """Executes, in the runner, the commands that `forward_command.py` forwards from the sandbox."""

    def __init__(self, trial: Trial, assignment: Assignment) -> None:
        self._trial = trial
        self._assignment = assignment

    async def serve(self, client: ByteStream) -> None:
        line = await BufferedByteReceiveStream(client).receive_until(b"\n", _MAX_REQUEST)
        request = json.loads(line)
        try:
            reply = await self._answer(request["command"], request["words"])
        except (Fault, TemplateError) as error:
            reply = _Reply(f"error: {explain(error)}", 3)
        text = printable(self._trial.run.folder.redactor.text(reply.text))
        await client.send(json.dumps({"text": text, "code": reply.code}).encode() + b"\n")

    async def _answer(self, command: str, words: list[str]) -> _Reply:
        match command, words:
            case "prompt", []:
                return _Reply(self._assignment.prompt)
            case "tools", []:
                listing = await list_tools(self._trial, self._assignment)
                return _Reply("\n".join(format_listing(listing)))
            case "call" | "user", [tool]:
                return await self._call(tool, "{}", as_user=command == "user")
            case "call" | "user", [tool, args]:
                return await self._call(tool, args, as_user=command == "user")
            case "respond", [_, *_]:
                self._trial.transcript.add_message("agent", " ".join(words))
                return _Reply("Noted.")
            case "state", []:
                states = to_json((await self._read()).readings["grade"])
                return _Reply(indented_json(states, ensure_ascii=False).rstrip())
            case "check", []:
                return await self._check()
        return _Reply(f"usage:\n{HELP}", 2)

    async def _call(self, tool: str, text: str, *, as_user: bool) -> _Reply:
        gateway = self._assignment.user_gateway if as_user else self._assignment.gateway
        if gateway is None:
            return _Reply("the spec has no `agent.user`", 2)
        try:
            args = parse_json(text)
        except ValueError as error:
            return _Reply(f"the arguments are not JSON: {error}", 2)
        if not isinstance(args, dict):
            return _Reply("the arguments must be a JSON object", 2)
        result = await gateway.call(tool, args)
        return _Reply(result.text, int(result.is_error))

    async def _read(self) -> Trial:
        """A copy of the trial with new readings, so that each try starts without results."""
        result = structs.replace(self._trial.result, checks=[], agent_seconds=0.0, ended_by="user")
        trial = replace(self._trial, result=result, readings=dict(self._trial.readings))
        await read_and_record_states(trial, "grade", trial.spec.state.values(), trial.sandboxes)
        return trial

    async def _check(self) -> _Reply:
        trial = await self._read()
        states = trial.readings["grade"]
        await apply_checks(trial, "grade", trial.spec.checks, trial.sandboxes, states)
        await apply_checks(trial, "verify", trial.spec.verify, trial.sandboxes, states)
        lines = [
            f"✓ {check.name}" if check.passed else f"✗ {check.name}: {check.detail}"
            for check in trial.result.applied_checks
        ]
        await measure_metrics(trial)
        lines += [f"• {name}: {value:g} (metric)" for name, value in trial.result.metrics.items()]
        decision = decide(trial.result.checks, trial.spec.pass_at)
        lines.append(f"{decision.status}  score {format_score(decision.score)}")
        return _Reply("\n".join(lines), int(decision.status == "fail"))

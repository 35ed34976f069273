"""The run phase: the agent does the task."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from functools import partial

import anyio
from msgspec import UNSET

from vercel_eval.agents.protocol import Assignment, Stopped
from vercel_eval.agents.registry import find_agent, kind_of
from vercel_eval.agents.skills import require_skills_offered
from vercel_eval.agents.user import UserSide
from vercel_eval.checks.verdict import doubt_about_time
from vercel_eval.errors import first_cause
from vercel_eval.gateway.builtin.tools import built_in_servers
from vercel_eval.gateway.interface import McpServer
from vercel_eval.gateway.tools import Gateway
from vercel_eval.sandbox.channels import OutputListener
from vercel_eval.timeouts import PauseMeter, stall_tolerant_timeout
from vercel_eval.trial.agent_gateway import active_triggers, agent_gateway
from vercel_eval.trial.context import Trial
from vercel_eval.trial.recording import store_task_and_trajectory
from vercel_eval.trial.tool_notices import warn_of_unknown_tools
from vercel_eval.trial.triggers.firing import ActiveTriggers
from vercel_eval.trial.turns import between_turns, note_ending, open_conversation
from vercel_eval.trial.user_gateway import user_of
from vercel_eval.trial.work.tracker import WorkTracker


async def run(trial: Trial) -> None:
    trial.current_location = trial.spec.agent.at
    work = WorkTracker(trial)
    try:
        await work.agent_files.prepare()
        await work.start()
        user = await user_of(trial)
        is_open = await open_conversation(trial, work, user)
        earlier_faults = _server_faults(trial)  # the agent's gateway clears the servers' faults
        if is_open:
            await work.begin_turn(is_first=True)
            await _run_agent_to_its_end(trial, work, user)
            await work.agent_files.take_out()
        else:
            _note_agent_never_asked(trial)
        await work.record(is_last=True)
    except BaseException:
        work.abandon()
        raise
    for sandbox in trial.sandboxes.values():
        sandbox.link.check()
    store_task_and_trajectory(trial)
    warn_of_unknown_tools(trial, dynamic_servers=True)
    trial.server_faults += earlier_faults + _server_faults(trial)
    if not is_open:
        return
    require_skills_offered(trial.spec.skills, trial.transcript)
    for path in work.agent_files.unsent_instructions(trial.transcript):
        trial.run.folder.notice(
            f"the model of `{trial.result.agent}` was not always sent its {path}"
        )


def _server_faults(trial: Trial) -> list[str]:
    return [
        fault
        for server in trial.servers.values()
        if isinstance(server, McpServer)
        for fault in server.faults
    ]


def _note_agent_never_asked(trial: Trial) -> None:
    trial.result.agent_seconds = 0.0
    trial.transcript.sent.begin()  # so that checks know that its model was sent nothing
    trial.run.folder.notice(
        f"in `{trial.spec.name}`, the user ended a conversation before the agent's first turn"
    )


async def _run_agent_to_its_end(trial: Trial, work: WorkTracker, user: UserSide | None) -> None:
    """Let the agent act, note how it ended, and stop its processes."""
    spec = trial.spec.agent
    trial.run.host.evictable.update(trial.sandbox_ids.values())
    waits = PauseMeter()
    stop = await _run_agent(trial, waits, work, user)
    note_ending(trial, "user" if _ends_for_the_user(trial, user) and not stop else "agent")
    if stop:
        trial.result.agent_ended = str(stop)
        trial.result.limit_reached = stop.limit
        trial.agent_stopped_at = stop.at
    agent_sandbox = trial.sandboxes.get(spec.sandbox)
    if agent_sandbox and not spec.keep_processes and "agent" in agent_sandbox.groups:
        await agent_sandbox.kill_group("agent")
    _record_doubt_about_time(trial, waits)


def _ends_for_the_user(trial: Trial, user: UserSide | None) -> bool:
    """Whether the user counts as having ended the conversation when the agent finishes.

    That is so for a plan that plays both sides. It is so for `nop` too, since any agent can idle
    until the user leaves. If `nop` failed on its ending, `check` would miss that the other checks
    hold with no work done.
    """
    kind = kind_of(trial.spec.player)
    return user is not None and kind.is_scripted and (user.is_unplayed or not kind.converses)


async def _run_agent(
    trial: Trial, waits: PauseMeter, work: WorkTracker, user: UserSide | None
) -> Stopped | None:
    """Let the agent act. Returns why the agent stopped early, if it did."""
    agent = find_agent(trial.spec.player)
    timeout = trial.spec.agent.timeout
    log = trial.run.folder.log(trial.path("logs/agent.log"))
    async with active_triggers(trial, work) as triggers, _shield_until_cancelled() as overtime:
        with closing(log), stall_tolerant_timeout(timeout) as clock:
            try:
                assignment = await _assignment(
                    trial, log, clock, waits, overtime, work, user, triggers
                )
                _withhold_user_calls(trial, user)
                await trial.run.hooks.run_agent(trial, agent, assignment)
            except Exception as error:
                cause = first_cause(error)
                if not isinstance(cause, Stopped):
                    raise
                return cause
            finally:
                if user:
                    user.restore_calls()
                _record_agent_time(trial, waits, clock.deadline - anyio.current_time())
    if clock.cancelled_caught:
        return Stopped(f"the agent was stopped at its limit of {timeout:g}s", limit="time")
    return None


@asynccontextmanager
async def _shield_until_cancelled() -> AsyncIterator[anyio.CancelScope]:
    """Yield a shielded scope, which is cancelled from outside the block but not from within it."""
    shielded = anyio.CancelScope(shield=True)

    async def pass_on_cancellation() -> None:
        try:
            await anyio.sleep_forever()
        finally:
            shielded.cancel()

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(pass_on_cancellation)
        yield shielded
        tasks.cancel_scope.cancel()


def _record_agent_time(trial: Trial, waits: PauseMeter, seconds_left: float) -> None:
    trial.result.agent_seconds = round(max(trial.spec.agent.timeout - seconds_left, 0.0), 3)
    trial.result.agent_waits = round(waits.seconds, 3) or UNSET


def _record_doubt_about_time(trial: Trial, waits: PauseMeter) -> None:
    result = trial.result
    if result.limit_reached == "time":  # the agent ran on until the order to stop reached it
        result.agent_waits = round(waits.seconds, 3) or UNSET
    seconds = result.agent_seconds or 0.0
    doubt = doubt_about_time(result.agent_waits or 0.0, seconds, trial.spec.agent.timeout)
    result.time_doubt = doubt or UNSET


async def _end_turn(
    trial: Trial,
    waits: PauseMeter,
    work: WorkTracker,
    user: UserSide | None,
    triggers: ActiveTriggers,
    seconds_left: float,
) -> str | None:
    _record_agent_time(trial, waits, seconds_left)  # for this turn's checks
    await triggers.steps.wait()
    await work.agent_files.take_out()
    if user:
        user.restore_calls()
    message = await between_turns(trial, work, user)
    _withhold_user_calls(trial, user)
    if message is not None:
        await work.begin_turn(is_first=False)
    return message


def _withhold_user_calls(trial: Trial, user: UserSide | None) -> None:
    """Of all kinds of agent, only a plug-in is handed the transcript to read."""
    if user and kind_of(trial.spec.player).is_plug_in:
        user.withhold_calls()


def _record_tools(trial: Trial, gateway: Gateway) -> None:
    """Record in the transcript the tools that are offered to a program or a service."""
    kind = kind_of(trial.spec.player)
    # A model's tools are recorded when they are sent to it.
    if kind.is_scripted or kind.calls_model:
        return
    for name, tool in gateway.served_tools.items():
        schema = tool.definition.get("inputSchema") or {}
        trial.transcript.add_tool(
            gateway.offered_name(name), tool.definition.get("description"), schema
        )


async def _assignment(
    trial: Trial,
    log: OutputListener,
    clock: anyio.CancelScope,
    waits: PauseMeter,
    overtime: anyio.CancelScope,
    work: WorkTracker,
    user: UserSide | None,
    triggers: ActiveTriggers,
) -> Assignment:
    spec = trial.spec.agent
    services = trial.deployed.get(spec.sandbox)
    sandbox = services.sandbox.as_user(spec.run_as) if services else None
    servers = trial.servers | (built_in_servers(spec.built_in_tools, sandbox) if sandbox else {})
    gateway = await agent_gateway(trial, servers, triggers)
    _record_tools(trial, gateway)
    links = [each.link for each in trial.sandboxes.values()]
    return Assignment(
        spec=spec,
        prompt=trial.prompt or "",
        scope=trial.scope,
        sandboxes={spec.sandbox: sandbox} if sandbox else {},
        gateway=gateway,
        transcript=trial.transcript,
        log=log,
        ports=services.ports if services else {},
        clock=clock,
        user=partial(_end_turn, trial, waits, work, user, triggers),
        waits=waits,
        reading_waits=lambda: sum(link.reading_paused_time.seconds for link in links),
        overtime=overtime,
        skills=trial.spec.skills,
        files=work.agent_files.paths,
        greeting=trial.transcript.greeting,
        user_gateway=user.gateway if user and kind_of(trial.spec.player).is_scripted else None,
    )

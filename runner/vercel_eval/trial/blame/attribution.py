"""Turns an error into the agent's failure, or a failure into an error, on evidence.

An exception counts as the agent's failure if the agent broke a sandbox: see `blame_exception`. A
failure counts as an error if the host or a server was in trouble: see `reconsider_failure`. Both
rest on evidence that an agent cannot forge.
"""

import traceback
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from msgspec import UNSET, structs

from vercel_eval.backends.health import MAX_PROCESSES, OUT_OF_MEMORY, Condition, ReportsCondition
from vercel_eval.backends.protocol import Backend
from vercel_eval.checks.evaluation import NoVerdict
from vercel_eval.checks.verdict import breakage_name, breakage_result, doubt_about_pass
from vercel_eval.errors import Fault, Refusal, explain, first_cause
from vercel_eval.gateway.interface import McpServer
from vercel_eval.records.types.trials import CheckPhase, Failure, PhaseStatus
from vercel_eval.sandbox.link import OperationFailed, SandboxLost
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.timeouts import pausable_timeout
from vercel_eval.trial.blame.host_monitor import sample_host
from vercel_eval.trial.context import Trial

_INSPECTION_SECONDS = 60.0  # a damaged sandbox may never answer
# Half of a sandbox's limit on processes. No ordinary task leaves this many running.
_TOO_MANY_PROCESSES = MAX_PROCESSES // 2
# In these phases the agent has had access to the sandboxes, so the agent may have broken them.
_PHASES_AFTER_SEED = ("run", "grade", "verify")


class _SandboxDamage(NamedTuple):
    role: str
    message: str


async def blame_exception(trial: Trial, phase: str, error: BaseException) -> PhaseStatus:
    """End the trial because `phase` raised `error`, and return the status of that phase."""
    if phase in _PHASES_AFTER_SEED:
        damage = await find_agent_damage(trial, error)
        if damage:
            _end_in_damage(trial, phase, damage)
            return "failed"
    end_in_error(trial, phase, error)
    return "error"


async def reconsider_failure(trial: Trial) -> None:
    """Turn the trial's failure into an error if the host or a server may have caused it."""
    if trial.result.status != "fail" or trial.result.wrecked:
        return
    fault = await find_external_fault(trial)
    if fault:
        failure = trial.result.failure
        assert failure
        message = f"{fault}, so this may not be the agent's doing: {failure.message}"
        turn_failure_into_error(trial, structs.replace(failure, message=message))


def reconsider_pass(trial: Trial) -> None:
    """Turn the trial's pass into an error if a wait may have given the agent the time for it."""
    result = trial.result
    doubt = doubt_about_pass(result)
    if doubt:
        result.score = None
        result.end_as("error", doubt)
        result.phases = [
            structs.replace(phase, status="error") if phase.name == doubt.phase else phase
            for phase in result.phases
        ]


async def find_agent_damage(trial: Trial, error: BaseException) -> _SandboxDamage | None:
    """The damage to a sandbox that the agent caused and that explains `error`, if there is any."""
    await trial.run.host.check()
    with pausable_timeout(_INSPECTION_SECONDS):
        for role, sandbox in trial.sandboxes.items():
            what = await _damage_to_sandbox(trial, sandbox, error)
            if what:
                return _SandboxDamage(role, f"sandbox `{role}` {what}")
    return None


async def note_damage_in_verify(
    trial: Trial, backend: Backend, sandboxes: Mapping[str, Sandbox]
) -> None:
    """Ask verify's backend client why it lost each connection, while that client is still open."""
    for sandbox in sandboxes.values():
        if sandbox.link.lost:
            what = (await _backend_diagnosis(backend, sandbox.id)).self_inflicted
            if what:
                trial.damage_in_verify[sandbox.id] = what


async def find_external_fault(trial: Trial) -> str | None:
    """Describe what went wrong during the trial in the host, an MCP server or the network."""
    # A remote server can also fail while its state is read for the checks.
    remote = [it for it in trial.remote_servers.values() if isinstance(it, McpServer)]
    faults = chain(trial.server_faults, *(it.faults for it in remote), trial.router.errors)
    return await _host_shortage(trial) or next(faults, None)


async def _host_shortage(trial: Trial) -> str | None:
    """What the host ran short of during the trial, if anything."""
    host = trial.run.host
    await host.check()
    if any(name in host.evicted for name in trial.sandbox_ids.values()):
        return None
    seen = host.disk_was_full(trial.host_at_start) or host.memory_ran_out(trial.host_at_start)
    if seen or sample_host().oom_kills == trial.host_at_start.oom_kills:
        return seen
    # The kernel killed a process although the machine had memory to spare. The runner may have a
    # memory limit of its own, which the backend can tell.
    with pausable_timeout(_INSPECTION_SECONDS):
        for role, name in trial.sandbox_ids.items():
            condition = await _backend_diagnosis(trial.run.backend, name)
            if condition.shortage:
                return f"sandbox `{role}` {condition.shortage}"
    return None


async def _damage_to_sandbox(trial: Trial, sandbox: Sandbox, error: BaseException) -> str | None:
    """What the agent did to `sandbox`, as the end of a sentence, or None."""
    host = trial.run.host
    if sandbox.id in host.evicted:
        return host.evicted[sandbox.id]
    if host.memory_ran_out(trial.host_at_start):
        return None
    if sandbox.id in trial.damage_in_verify:
        return trial.damage_in_verify[sandbox.id]
    if not sandbox.link.lost:
        with suppress(SandboxLost):
            damage = await _process_damage(sandbox)
            if damage:
                return damage
    # A process that was killed for memory explains a lost sandbox, but not a provider's outage.
    if sandbox.link.lost or _caused_by_lost_sandbox(error):
        condition = await _backend_diagnosis(trial.run.backend, sandbox.id)
        if condition.killed_at and host.oom_kill_explains(condition.killed_at):
            return OUT_OF_MEMORY.self_inflicted
        return condition.self_inflicted
    return None


async def _process_damage(sandbox: Sandbox) -> str | None:
    try:
        processes = await sandbox.count_processes()
    except OperationFailed as error:  # as after `chmod 000 /`
        return f"can no longer list its own processes: {error}"
    return f"was overrun by {processes:,} processes" if processes >= _TOO_MANY_PROCESSES else None


def _caused_by_lost_sandbox(error: BaseException) -> bool:
    error = first_cause(error)
    if isinstance(error, SandboxLost):
        return True
    return error.__cause__ is not None and _caused_by_lost_sandbox(error.__cause__)


async def _backend_diagnosis(backend: Backend, name: str) -> Condition:
    if isinstance(backend, ReportsCondition):
        with suppress(Fault, Refusal, OSError):
            return await backend.condition(name)
    return Condition()


def end_in_error(trial: Trial, phase: str, error: BaseException) -> None:
    """Record that the harness broke in `phase`. A failure or error recorded earlier stands."""
    result = trial.result
    message = str(error) if isinstance(error, TemplateError) else explain(error)
    logs = _logs_of(trial, error)
    if result.failure:
        both = f"{result.failure.message}; then {phase} broke too: {message}"
        result.failure = structs.replace(result.failure, message=both)
        if result.status == "fail":  # a summary shows only the start of a failure's message
            trial.run.folder.notice(f"{result.id} had failed when {phase} broke: {message}")
        return
    if phase != "cleanup":
        result.score = None
    at = error.at if isinstance(error, Fault) else None
    check = error.check if isinstance(error, NoVerdict) else UNSET
    result.end_as("error", Failure(phase, message, at or trial.current_location, logs, check))


def _end_in_damage(trial: Trial, phase: str, damage: _SandboxDamage) -> None:
    """Fail the trial because the agent left a sandbox unfit for further grading."""
    result = trial.result
    at = trial.spec.sandboxes[damage.role].at
    found_in: CheckPhase = "verify" if phase == "verify" else "grade"
    result.checks.append(
        breakage_result(breakage_name("sandbox", damage.role), found_in, damage.message, at)
    )
    result.wrecked = damage.role
    if result.score is None:
        result.score = 0.0
    if not result.failure:
        result.end_as("fail", Failure(phase, f"in the agent's hands, {damage.message}", at))


def turn_failure_into_error(trial: Trial, error: Failure) -> None:
    """Change the status of a failed trial to `error`, and drop its score."""
    result = trial.result
    result.score = None
    result.end_as("error", error)
    result.phases = [
        structs.replace(phase, status="error") if phase.status == "failed" else phase
        for phase in result.phases
    ]


def _logs_of(trial: Trial, error: BaseException) -> list[str]:
    """The paths of the logs that explain `error`. Writes the log of a bad reply or a traceback."""
    folder = trial.run.folder
    if isinstance(error, Fault):
        if not error.raw:
            return list(error.logs)
        folder.write_log(trial.path("logs/reply.log"), error.raw)
        return [*error.logs, trial.path("logs/reply.log")]
    if isinstance(error, TemplateError | OSError):
        return []
    # Any other exception is a bug, ours or a plug-in's.
    folder.write_log(trial.path("logs/traceback.log"), "".join(traceback.format_exception(error)))
    return [trial.path("logs/traceback.log")]

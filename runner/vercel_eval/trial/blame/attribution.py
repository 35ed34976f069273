"""Puts a trial's trouble down to the right party, where that is not the obvious one.

An error is the agent's doing if the agent broke a sandbox, and a failure is not the agent's doing
if the host ran short. Either takes evidence that an agent cannot make up.
"""

import traceback
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from msgspec import UNSET, structs

from vercel_eval.backends.health import MAX_PROCESSES, Condition, ReportsCondition
from vercel_eval.backends.protocol import Backend
from vercel_eval.checks.evaluation import NoVerdict
from vercel_eval.checks.verdict import breakage_name, breakage_result
from vercel_eval.errors import Fault, Refusal, explain, first_cause
from vercel_eval.gateway.interface import McpServer
from vercel_eval.records.types.trials import CheckPhase, Failure
from vercel_eval.sandbox.link import OperationFailed, SandboxLost
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.timeouts import pausable_timeout
from vercel_eval.trial.blame.host_monitor import sample_host
from vercel_eval.trial.context import Trial

INQUIRY_TIMEOUT = 60.0
_CROWDED = MAX_PROCESSES // 2


class SandboxDamage(NamedTuple):
    role: str
    message: str


async def find_agent_damage(trial: Trial, error: BaseException) -> SandboxDamage | None:
    """What the agent did to a sandbox that explains `error`, if it did anything."""
    await trial.run.host.look()
    with pausable_timeout(INQUIRY_TIMEOUT):
        for role, sandbox in trial.sandboxes.items():
            what = await _damage_to(trial, sandbox, error)
            if what:
                return SandboxDamage(role, f"sandbox `{role}` {what}")
    return None


async def note_damage_in_verify(
    trial: Trial, backend: Backend, sandboxes: Mapping[str, Sandbox]
) -> None:
    """Ask verify's own client about each connection that it lost, before that client is closed."""
    for sandbox in sandboxes.values():
        if sandbox.link.lost:
            what = (await _condition(backend, sandbox.id)).self_inflicted
            if what:
                trial.damage_in_verify[sandbox.id] = what


async def find_external_fault(trial: Trial) -> str | None:
    """What went wrong during the trial in the host, in a server or on the way to one."""
    # A remote server can also fail while its state is read for the checks.
    remote = [it for it in trial.remote_servers.values() if isinstance(it, McpServer)]
    troubles = chain(trial.server_faults, *(it.faults for it in remote), trial.router.errors)
    return await _shortage(trial) or next(troubles, None)


async def _shortage(trial: Trial) -> str | None:
    """What the host ran short of during the trial, if anything."""
    host = trial.run.host
    await host.look()
    if any(name in host.evicted for name in trial.names.values()):
        return None
    seen = host.disk_was_full(trial.began) or host.memory_ran_out(trial.began)
    if seen or sample_host().oom_kills == trial.began.oom_kills:
        return seen
    # The runner may be within a limit of its own, at which the machine still has memory to spare.
    with pausable_timeout(INQUIRY_TIMEOUT):
        for role, name in trial.names.items():
            condition = await _condition(trial.run.backend, name)
            if condition.shortage:
                return f"sandbox `{role}` {condition.shortage}"
    return None


async def _damage_to(trial: Trial, sandbox: Sandbox, error: BaseException) -> str | None:
    host = trial.run.host
    if sandbox.id in host.evicted:
        return host.evicted[sandbox.id]
    if host.memory_ran_out(trial.began):
        return None
    if sandbox.id in trial.damage_in_verify:
        return trial.damage_in_verify[sandbox.id]
    if not sandbox.link.lost:
        with suppress(SandboxLost):
            disorder = await _disorder_in(sandbox)
            if disorder:
                return disorder
    # A process that was killed for memory explains a lost sandbox, but not a provider's outage.
    if sandbox.link.lost or _comes_from_a_loss(error):
        return (await _condition(trial.run.backend, sandbox.id)).self_inflicted
    return None


async def _disorder_in(sandbox: Sandbox) -> str | None:
    try:
        processes = await sandbox.count_processes()
    except OperationFailed as error:  # as after `chmod 000 /`
        return f"can no longer list its own processes: {error}"
    return f"was overrun by {processes:,} processes" if processes >= _CROWDED else None


def _comes_from_a_loss(error: BaseException) -> bool:
    error = first_cause(error)
    if isinstance(error, SandboxLost):
        return True
    return error.__cause__ is not None and _comes_from_a_loss(error.__cause__)


async def _condition(backend: Backend, name: str) -> Condition:
    if isinstance(backend, ReportsCondition):
        with suppress(Fault, Refusal, OSError):
            return await backend.condition(name)
    return Condition()


def end_in_error(trial: Trial, phase: str, error: BaseException) -> None:
    """The harness broke. If the trial had already ended otherwise than in a pass, that stands."""
    result = trial.result
    message = str(error) if isinstance(error, TemplateError) else explain(error)
    logs = _logs_of(trial, error)
    if result.failure:
        both = f"{result.failure.message}; then {phase} broke too: {message}"
        result.failure = structs.replace(result.failure, message=both)
        if result.status == "fail":  # its message is shown only in part
            trial.run.folder.notice(f"{result.id} had failed when {phase} broke: {message}")
        return
    if phase != "cleanup":
        result.score = None
    at = error.at if isinstance(error, Fault) else None
    check = error.check if isinstance(error, NoVerdict) else UNSET
    result.end_as("error", Failure(phase, message, at or trial.doing, logs, check))


def end_in_damage(trial: Trial, phase: str, damage: SandboxDamage) -> None:
    """The agent broke a sandbox so that it cannot be graded any further, which is a failure."""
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


def excuse(trial: Trial, trouble: str) -> None:
    """Turn a failure into an error, because `trouble` in the host or a server may be its cause."""
    failure = trial.result.failure
    assert failure
    message = f"{trouble}, so this may not be the agent's doing: {failure.message}"
    turn_failure_into_error(trial, structs.replace(failure, message=message))


def turn_failure_into_error(trial: Trial, error: Failure) -> None:
    """End in `error` a trial that its checks had failed."""
    result = trial.result
    result.score = None
    result.end_as("error", error)
    result.phases = [
        structs.replace(phase, status="error") if phase.status == "failed" else phase
        for phase in result.phases
    ]


def _logs_of(trial: Trial, error: BaseException) -> list[str]:
    """The logs that explain `error`, including any that has to be written for the purpose."""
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

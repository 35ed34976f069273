"""The verify phase: applies `verify` checks over new connections, and checks the records."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import anyio
from anyio.abc import ByteStream

from vercel_eval.backends.registry import client
from vercel_eval.checks.verdict import decide
from vercel_eval.errors import Fault
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.trial_files import SandboxAddress, TrialContext
from vercel_eval.records.types.trials import Failure
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import State
from vercel_eval.trial.blame.attribution import note_damage_in_verify
from vercel_eval.trial.checking import apply_checks, first_failure, read_and_record_states
from vercel_eval.trial.context import Trial

_RECONNECT_SECONDS = 60.0  # a sandbox that the agent has damaged may never answer


async def verify(trial: Trial) -> Failure | None:
    async with _reconnected(trial) as sandboxes:
        await read_and_record_states(trial, "verify", _states_to_read(trial), sandboxes)
        await apply_checks(trial, "verify", trial.spec.verify, sandboxes, trial.readings["verify"])
    for sandbox in trial.sandboxes.values():
        sandbox.link.check()
    trial.current_location = None
    _require_records_unchanged(trial)
    return first_failure(trial, "verify", decide(trial.result.checks, trial.spec.pass_at))


def _states_to_read(trial: Trial) -> list[State]:
    """The states that `verify` checks need, except any that grade already found unreadable."""
    needed = {check.test.needs.state for check in trial.spec.verify}
    readable = sorted(trial.readings["grade"])
    return [trial.spec.state[name] for name in readable if name in needed]


def _sandboxes_to_reconnect(trial: Trial) -> list[str]:
    """Every sandbox, unless the `verify` checks only read the states of certain sandboxes."""
    spec = trial.spec
    if any(check.test.needs.live_sandboxes for check in spec.verify):
        return list(trial.sandboxes)
    states = _states_to_read(trial)
    read = [name for name in trial.sandboxes if any(it in states for it in spec.states_of(name))]
    return read or list(trial.sandboxes)


@asynccontextmanager
async def _reconnected(trial: Trial) -> AsyncIterator[dict[str, Sandbox]]:
    """The trial's sandboxes, reached through a new client from the stored context alone."""
    if not trial.sandboxes:
        yield {}
        return
    folder = trial.run.folder
    context = StoredRun(folder.path).read(trial.path("context.json"), TrialContext)
    if context is None:
        raise Fault(f"{trial.path('context.json')} is gone")
    sandboxes: dict[str, Sandbox] = {}
    # Time must be left to fall back on the first connection.
    time_left = anyio.current_effective_deadline() - anyio.current_time()
    timeout = min(_RECONNECT_SECONDS, time_left / 2)
    async with client(context.backend, folder.notice) as backend, AsyncExitStack() as connections:

        async def reconnect(role: str, address: SandboxAddress) -> None:
            try:
                with anyio.fail_after(timeout):
                    stream = await backend.connect(address.name)
                    sandbox = await Sandbox.connect(address.name, role, stream, trial.run.tasks)
            except (Fault, TimeoutError) as error:
                why = str(error) or f"no answer within {timeout:.0f}s"
                sandboxes[role] = await _fall_back_to_first_connection(trial, role, why)
                return
            connections.push_async_callback(
                _disconnect, sandbox, stream, role in trial.reusable_sandboxes
            )
            await sandbox.set_workdir(trial.spec.sandboxes[role].workdir)
            sandbox.env = trial.env_of(trial.spec.sandboxes[role], address.ports)
            sandbox.has_reach = trial.sandboxes[role].has_reach
            sandboxes[role] = sandbox

        async with anyio.create_task_group() as tasks:
            for role in _sandboxes_to_reconnect(trial):
                tasks.start_soon(reconnect, role, context.sandboxes[role])
        try:
            yield sandboxes
        except Exception:
            await note_damage_in_verify(trial, backend, sandboxes)
            raise


async def _fall_back_to_first_connection(trial: Trial, role: str, why: str) -> Sandbox:
    """Return the connection from deploy, in place of a new connection that failed.

    A new connection may need the sandbox's own shell and Python. An agent that has broken those
    programs must still get its verdict.
    """
    sandbox = trial.sandboxes[role]
    await sandbox.ping()  # raises if the sandbox itself is gone
    trial.run.folder.notice(
        f"sandbox `{role}` took no new connection, so verify used its first one: {why}"
    )
    return sandbox


async def _disconnect(sandbox: Sandbox, stream: ByteStream, may_be_reused: bool) -> None:
    with anyio.CancelScope(shield=True):
        # A reused sandbox would otherwise gain one idle supervisor with each trial.
        if may_be_reused:
            with suppress(Fault, OSError, anyio.BrokenResourceError, anyio.ClosedResourceError):
                await stream.send_eof()
        await sandbox.link.aclose()


def _require_records_unchanged(trial: Trial) -> None:
    for name, expected in {"task.json": trial.run.task_digest, **trial.record_digests}.items():
        if trial.run.folder.stored_digest(name) != expected:
            raise Fault(f"{name} is no longer what was stored")

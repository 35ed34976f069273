"""The phases after the agent: grade and verify."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress

import anyio
from anyio.abc import ByteStream

from vercel_eval.backends.registry import client
from vercel_eval.checks.protocol import Evidence
from vercel_eval.checks.registry import evaluate, weighted_mean
from vercel_eval.engine.artifacts import collect
from vercel_eval.engine.context import Trial
from vercel_eval.engine.readings import read_states
from vercel_eval.engine.setup import sandbox_env
from vercel_eval.engine.verdicts import check_log, shortfalls
from vercel_eval.errors import Fault, Location
from vercel_eval.records.results import CheckResult, Failure
from vercel_eval.sandbox.link import Link
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import Check


async def _apply(
    trial: Trial, checks: Sequence[Check], phase: str, sandboxes: Mapping[str, Sandbox]
) -> list[CheckResult]:
    evidence = Evidence(
        trial.scope, trial.transcript, trial.readings["seed"], trial.readings[phase], sandboxes, trial.missing_programs
    )
    results = {}
    try:
        for check in sorted(checks, key=lambda each: each.kind in ("command", "custom")):  # a grader may change things
            trial.doing = check.at
            results[check.name], log = await evaluate(check, evidence, phase)
            trial.run.folder.write_log(check_log(trial.result.dir, check.name), log)
    finally:
        ordered = [results[check.name] for check in checks if check.name in results]
        trial.result.checks += ordered
    return ordered


def _broken(trial: Trial, phase: str, what: str, message: str, at: Location) -> None:
    """Something that worked after seed no longer does. That counts against the agent, whatever the score."""
    trial.result.checks.append(CheckResult(f"{what} still works", "intact", phase, False, 0.0, 0.0, message, at))


def _failure(trial: Trial, phase: str) -> Failure | None:
    results = [each for each in trial.result.checks if each.phase == phase]
    return next(shortfalls(results, trial.result.score or 0, trial.spec.pass_at, trial.result.dir), None)


async def _read(trial: Trial, phase: str, names: Sequence[str], sandboxes: Mapping[str, Sandbox]) -> None:
    states = [trial.spec.state[name] for name in names]
    trial.readings[phase], problems = await read_states(states, trial.stage(sandboxes), trial.scope)
    for name, problem in problems.items():
        _broken(trial, phase, f"state {name}", problem, trial.spec.state[name].at)


async def grade(trial: Trial) -> Failure | None:
    logs = []
    for services in trial.deployed.values():
        for name, (message, at) in (await services.down()).items():
            _broken(trial, "grade", f"service {name}", message, at)
            logs.append(services.log_name(name))
    await _read(trial, "grade", list(trial.spec.state), trial.sandboxes)
    results = await _apply(trial, trial.spec.checks, "grade", trial.sandboxes)
    await collect(trial)
    trial.result.score = weighted_mean(results)
    if failure := _failure(trial, "grade"):
        failure.logs[:0] = logs
    return failure


async def _hang_up(link: Link, lasting: ByteStream | None) -> None:
    with anyio.CancelScope(shield=True):
        if lasting:  # or a sandbox that is reused would gather one idle supervisor a trial
            with suppress(Fault, OSError, anyio.BrokenResourceError, anyio.ClosedResourceError):
                await lasting.send_eof()
        await link.aclose()


async def verify(trial: Trial) -> Failure | None:
    folder, spec = trial.run.folder, trial.spec
    context = json.loads((folder.path / trial.path("context.json")).read_bytes())
    sandboxes: dict[str, Sandbox] = {}
    async with AsyncExitStack() as stack:
        backend = await stack.enter_async_context(client(context["backend"], folder.notice))

        async def reconnect(role: str, name: str, ports: Mapping[str, int]) -> None:
            stream = await backend.connect(name)
            sandbox = sandboxes[role] = await Sandbox.over(name, role, stream, trial.run.tasks)
            stack.push_async_callback(_hang_up, sandbox.link, stream if role in trial.spares else None)
            sandbox.env = sandbox_env(trial, spec.sandboxes[role], ports)

        async with anyio.create_task_group() as tasks:
            for role, recorded in context["sandboxes"].items():
                tasks.start_soon(reconnect, role, recorded["name"], recorded["ports"])
        needed = {check.options["of"] for check in spec.verify if check.kind == "state"} & trial.readings[
            "grade"
        ].keys()
        await _read(trial, "verify", sorted(needed), sandboxes)
        await _apply(trial, spec.verify, "verify", sandboxes)
    for sandbox in trial.sandboxes.values():
        sandbox.link.check()
    trial.doing = None
    for name, expected in {"task.json": trial.run.task_digest, **trial.digests}.items():
        if folder.stored_digest(name) != expected:
            raise Fault(f"{name} is no longer what was stored")
    return _failure(trial, "verify")

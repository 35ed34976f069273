"""The phases after the agent: grade and verify."""

import json
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack

import anyio

from vercel_eval.backends.registry import client
from vercel_eval.checks.protocol import Evidence
from vercel_eval.checks.registry import evaluate, weighted_mean
from vercel_eval.engine.artifacts import collect
from vercel_eval.engine.context import Trial
from vercel_eval.engine.readings import read_states
from vercel_eval.engine.setup import sandbox_env
from vercel_eval.errors import Fault, Location
from vercel_eval.records.results import CheckResult, Failure
from vercel_eval.sandbox.link import Link
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import Check
from vercel_eval.text import slug


def _log_name(trial: Trial, check: str) -> str:
    return trial.path(f"logs/check.{slug(check)}.log")


async def _apply(
    trial: Trial, checks: Sequence[Check], phase: str, sandboxes: Mapping[str, Sandbox]
) -> list[CheckResult]:
    evidence = Evidence(
        trial.scope, trial.transcript, trial.readings["seed"], trial.readings[phase], sandboxes, trial.missing_programs
    )
    results = {}
    try:
        for check in sorted(checks, key=lambda each: each.kind == "command"):  # a grader may change things
            trial.doing = check.at
            results[check.name], log = await evaluate(check, evidence, phase)
            trial.run.folder.write_log(_log_name(trial, check.name), log)
    finally:
        ordered = [results[check.name] for check in checks if check.name in results]
        trial.result.checks += ordered
    return ordered


def _broken(trial: Trial, phase: str, what: str, message: str, at: Location, logs: Sequence[str] = ()) -> Failure:
    """Something that worked after seed no longer does. That counts against the agent, whatever the score."""
    trial.result.checks.append(CheckResult(f"{what} still works", "intact", phase, False, 0.0, 0.0, message, at))
    return Failure(phase, f"after the agent ran, {message}", at, list(logs))


def _shortfall(trial: Trial, failed: CheckResult, summary: str = "") -> Failure:
    return Failure(
        failed.phase,
        f"{summary}check `{failed.name}` failed: {failed.detail}",
        failed.at,
        [_log_name(trial, failed.name)],
    )


async def _read(trial: Trial, phase: str, names: Sequence[str], sandboxes: Mapping[str, Sandbox]) -> list[Failure]:
    states = [trial.spec.state[name] for name in names]
    trial.readings[phase], problems = await read_states(states, trial.stage(sandboxes), trial.scope)
    return [
        _broken(trial, phase, f"state {name}", problem, trial.spec.state[name].at) for name, problem in problems.items()
    ]


async def grade(trial: Trial) -> Failure | None:
    failures = await _read(trial, "grade", list(trial.spec.state), trial.sandboxes)
    for services in trial.deployed.values():
        for name, (message, at) in (await services.down()).items():
            failures.insert(0, _broken(trial, "grade", f"service {name}", message, at, [services.log_name(name)]))
    results = await _apply(trial, trial.spec.checks, "grade", trial.sandboxes)
    await collect(trial)
    score = trial.result.score = weighted_mean(results)
    if score < trial.spec.pass_at:
        failed = next(result for result in results if result.score < 1 and result.weight)
        failures.append(_shortfall(trial, failed, f"score {score:.3g} is below {trial.spec.pass_at:g}; "))
    return next(iter(failures), None)


async def _hang_up(link: Link) -> None:
    with anyio.CancelScope(shield=True):
        await link.aclose()


async def verify(trial: Trial) -> Failure | None:
    folder, spec = trial.run.folder, trial.spec
    context = json.loads((folder.path / trial.path("context.json")).read_bytes())
    sandboxes: dict[str, Sandbox] = {}
    async with AsyncExitStack() as stack:
        backend = await stack.enter_async_context(client(context["backend"], folder.notice))

        async def reconnect(role: str, name: str, ports: Mapping[str, int]) -> None:
            sandbox = sandboxes[role] = await Sandbox.over(name, role, await backend.connect(name), trial.run.tasks)
            stack.push_async_callback(_hang_up, sandbox.link)
            sandbox.env = sandbox_env(trial, spec.sandboxes[role], ports)

        async with anyio.create_task_group() as tasks:
            for role, recorded in context["sandboxes"].items():
                tasks.start_soon(reconnect, role, recorded["name"], recorded["ports"])
        needed = {check.options["of"] for check in spec.verify if check.kind == "state"} & trial.readings[
            "grade"
        ].keys()
        failures = await _read(trial, "verify", sorted(needed), sandboxes)
        results = await _apply(trial, spec.verify, "verify", sandboxes)
    for sandbox in trial.sandboxes.values():
        sandbox.link.check()
    trial.doing = None
    for name, expected in {"task.json": trial.run.task_digest, **trial.digests}.items():
        if folder.stored_digest(name) != expected:
            raise Fault(f"{name} is no longer what was stored")
    failures += [_shortfall(trial, result) for result in results if not result.passed]
    return next(iter(failures), None)

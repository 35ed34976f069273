"""Sandboxes with `reset` steps serve one trial after another, for as long as the reset can be seen to work."""

from typing import Any

from vercel_eval.checks.comparison import difference, too_long
from vercel_eval.engine.context import Spare, Trial
from vercel_eval.engine.readings import read_states
from vercel_eval.errors import Fault
from vercel_eval.spec.model import SandboxSpec
from vercel_eval.spec.templates import TemplateError, render, render_command
from vercel_eval.steps import arguments, perform
from vercel_eval.text import digest


def _setup(trial: Trial, spec: SandboxSpec) -> str:
    """Cases can share a sandbox only if they would have deployed the same one."""
    services = [
        (render_command(each.run, trial.scope), render(each.env, trial.scope)) for each in spec.services.values()
    ]
    return digest([render([spec.env, spec.broker], trial.scope), services])


async def _read(trial: Trial, spec: SandboxSpec) -> dict[str, Any]:
    values, problems = await read_states(trial.spec.states_of(spec.name), trial.stage(), trial.scope)
    for problem in problems.values():
        raise Fault(problem)
    for name, value in values.items():
        if cut := too_long(value):
            raise Fault(f"state `{name}`: {cut}")
    return values


async def remember(trial: Trial, spec: SandboxSpec) -> None:
    """Note the state of a sandbox that has just been deployed, which every reset must bring back."""
    if not spec.reset:
        return
    trial.result.reuse.setdefault(spec.name, "new")
    if trial.run.unstarted[trial.spec.name] > 0:
        try:
            trial.spares[spec.name] = Spare(trial.deployed[spec.name], _setup(trial, spec), await _read(trial, spec))
        except (Fault, TemplateError) as error:
            trial.run.folder.notice(f"sandbox `{spec.name}` cannot be reused, because before seed, {error}")


async def _reset(trial: Trial, spec: SandboxSpec, spare: Spare) -> None:
    if spare.setup != _setup(trial, spec):
        raise Fault("this case configures it differently")
    if spare.services.busy:
        raise Fault("a call of an earlier trial was never answered, and could yet change the state")
    await spare.services.sandbox.sweep("runner")  # what seed steps and graders left running
    scope = dict(trial.scope)
    for step in spec.reset:
        outcome = await perform(step, arguments(step, scope), trial.stage())
        if outcome.failure and not step.may_fail:
            raise Fault(f"the reset step on line {step.at.line} failed: {outcome.failure}")
        if step.save:
            scope[step.save] = outcome.saved
    for message, _ in (await spare.services.down()).values():
        raise Fault(message)
    if change := difference(spare.state, await _read(trial, spec)):
        raise Fault(f"after reset its state is not what it was at first: {change}")


async def take(trial: Trial, spec: SandboxSpec) -> bool:
    """Give the trial a sandbox that an earlier one has left, if there is one and it resets."""
    run = trial.run
    if not (spares := run.spares[trial.spec.name, spec.name]):
        return False
    spare = spares.pop()
    trial.deployed[spec.name], trial.names[spec.name] = spare.services, spare.services.sandbox.id
    try:
        await _reset(trial, spec, spare)
    except (Fault, TemplateError) as error:
        trial.result.reuse[spec.name] = f"replaced: {error}"
        run.folder.notice(f"sandbox `{spec.name}` was thrown away and replaced: {error}")
        trial.deployed.pop(spec.name).close()
        await run.resources.release([trial.names.pop(spec.name)])  # the end of the run tries again if this fails
        return False
    trial.spares[spec.name], trial.result.reuse[spec.name] = spare, "reused"
    return True


def hand_on(trial: Trial) -> None:
    """Leave sandboxes up for the trials that have yet to start. They are then no longer this trial's to remove."""
    run = trial.run
    for name, spare in trial.spares.items() if trial.result.status in ("pass", "fail") else ():
        spares = run.spares[trial.spec.name, name]
        if len(spares) < run.unstarted[trial.spec.name]:
            spares.append(spare)
            del trial.deployed[name], trial.names[name]

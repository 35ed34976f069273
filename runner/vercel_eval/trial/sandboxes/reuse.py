"""Sandboxes with `reset` steps serve one trial after another, while the reset is seen to work."""

from vercel_eval.checks.matching.comparison import difference, too_long
from vercel_eval.checks.workers.offload import compute
from vercel_eval.errors import Fault
from vercel_eval.json_types import JsonObject
from vercel_eval.spec.model import SandboxSpec
from vercel_eval.spec.parts import fingerprint
from vercel_eval.spec.templates.conditions import holds
from vercel_eval.spec.templates.names_used import names_used
from vercel_eval.spec.templates.rendering import TemplateError, render, render_command
from vercel_eval.steps import perform_step, render_arguments
from vercel_eval.text import digest
from vercel_eval.trial.context import ReusableSandbox, Trial
from vercel_eval.trial.states import read_states


async def remember(trial: Trial, spec: SandboxSpec) -> None:
    """Note the state of a sandbox that has just been deployed, which a reset must bring back."""
    if not spec.reset:
        return
    trial.result.reuse.setdefault(spec.name, "new")
    if trial.run.undeployed[trial.spec.name] <= 0 or _takes_work(trial, spec):
        return
    try:
        configuration = _configuration(trial, spec)
        state = await _read(trial, spec)
    except (Fault, TemplateError) as error:
        message = f"sandbox `{spec.name}` cannot be reused, because before seed, {error}"
        trial.run.folder.notice(message)
        return
    trial.spares[spec.name] = ReusableSandbox(trial.deployed[spec.name], configuration, state)


async def take(trial: Trial, spec: SandboxSpec) -> bool:
    """Give the trial a sandbox that an earlier one has left. Returns False if none can be had."""
    run = trial.run
    spares = run.spares[trial.spec.name, spec.name]
    if not spares:
        return False
    spare = spares.pop()
    spare.services.sandbox.link.waits.attach_to_current()
    spare.services.outlets.plug_into(trial.router)
    trial.deployed[spec.name] = spare.services
    trial.names[spec.name] = spare.services.sandbox.id
    try:
        await _reset(trial, spec, spare)
    except (Fault, TemplateError) as error:
        trial.result.reuse[spec.name] = f"replaced: {error}"
        run.folder.notice(f"sandbox `{spec.name}` was thrown away and replaced: {error}")
        trial.deployed.pop(spec.name).close()
        # If this fails, the end of the run tries again.
        await run.resources.release([trial.names.pop(spec.name)])
        return False
    trial.spares[spec.name] = spare
    trial.result.reuse[spec.name] = "reused"
    trial.router.add(spare.services)
    return True


def hand_on(trial: Trial) -> None:
    """Leave sandboxes up for trials that have yet to deploy. This trial will not remove them."""
    if not trial.was_graded:
        return
    run = trial.run
    for services in trial.deployed.values():
        services.outlets.plug_into(None)
    for role, spare in trial.spares.items():
        spares = run.spares[trial.spec.name, role]
        if len(spares) < run.undeployed[trial.spec.name]:
            spares.append(spare)
            del trial.deployed[role]
            del trial.names[role]


def _configuration(trial: Trial, spec: SandboxSpec) -> str:
    """Equal for two cases that would have deployed the same sandbox, and so can share one."""
    services = [
        (render_command(service.run, trial.scope), render(service.env, trial.scope))
        for service in spec.services.values()
    ]
    image = trial.snapshots.get(spec.name)
    env = render([spec.env, spec.broker], trial.scope)
    return digest([image, env, services, _seeded_files(trial, spec)])


def _seeded_files(trial: Trial, spec: SandboxSpec) -> str:
    """What decides the files that seed leaves in the sandbox, which a reset need not remove."""
    steps = [step for step in trial.spec.seed if step.sandbox == spec.name and step.kind != "call"]
    used = names_used(steps)
    if any(step.save in used for step in trial.spec.seed):
        used = names_used(trial.spec.seed)
    return fingerprint([steps, {name: it for name, it in trial.spec.vars.items() if name in used}])


def _takes_work(trial: Trial, spec: SandboxSpec) -> bool:
    """Such a sandbox holds an agent's files, and a grader there may have run them."""
    graders = (check.test.needs.grader for check in trial.spec.all_checks)
    return any(grader and grader.take and grader.sandbox == spec.name for grader in graders)


async def _read(trial: Trial, spec: SandboxSpec) -> JsonObject:
    """The sandbox's states. Raises `Fault` unless each of them can be read whole."""
    reading = await read_states(trial.spec.states_of(spec.name), trial.stage(), trial.scope)
    if reading.unreadable:
        raise Fault(reading.unreadable[0].message)
    for name, value in reading.values.items():
        cut = too_long(value)
        if cut:
            raise Fault(f"state `{name}`: {cut}")
    return reading.values


async def _reset(trial: Trial, spec: SandboxSpec, spare: ReusableSandbox) -> None:
    """Raises `Fault` unless the sandbox is then as good as new."""
    if spare.configuration != _configuration(trial, spec):
        raise Fault("this case configures it differently")
    if spare.services.busy:
        raise Fault("a call of an earlier trial was never answered, and could yet change the state")
    await spare.services.sandbox.sweep("runner")  # what seed steps and graders left running
    await _perform_steps(trial, spec)
    dead = await spare.services.dead()
    if dead:
        raise Fault(dead[0].message)
    change = await compute(difference, spare.first_state, await _read(trial, spec))
    if change:
        raise Fault(f"after reset its state is not what it was at first: {change}")


async def _perform_steps(trial: Trial, spec: SandboxSpec) -> None:
    scope = dict(trial.scope)
    for step in spec.reset:
        if not holds(step.when, scope):
            continue
        result = await perform_step(step, render_arguments(step, scope), trial.stage())
        if result.failure and not step.may_fail:
            raise Fault(f"the reset step on line {step.at.line} failed: {result.failure}")
        if step.save:
            scope[step.save] = result.saved

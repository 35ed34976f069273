"""Reuses a sandbox that has `reset` steps, for as long as each reset restores its states."""

from vercel_eval.checks.matching.comparison import difference, too_long
from vercel_eval.errors import Fault
from vercel_eval.json_types import JsonObject
from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.model import SandboxSpec
from vercel_eval.spec.templates.conditions import condition_holds
from vercel_eval.spec.templates.names import names_used
from vercel_eval.spec.templates.rendering import TemplateError, render, render_command
from vercel_eval.steps import perform_step, render_arguments
from vercel_eval.text import digest
from vercel_eval.trial.context import ReusableSandbox, Trial
from vercel_eval.trial.states import read_states
from vercel_eval.workers.offload import compute


async def record_initial_state(trial: Trial, spec: SandboxSpec) -> None:
    """Record the states of a newly deployed sandbox, which every later reset must restore."""
    if not spec.reset:
        return
    trial.result.reuse.setdefault(spec.name, "new")
    if trial.run.trials_awaiting_deploy[trial.spec.name] <= 0 or _receives_agent_files(trial, spec):
        return
    try:
        configuration = _configuration_digest(trial, spec)
        state = await _read_sandbox_states(trial, spec)
    except (Fault, TemplateError) as error:
        message = f"sandbox `{spec.name}` cannot be reused, because before seed, {error}"
        trial.run.folder.notice(message)
        return
    trial.reusable_sandboxes[spec.name] = ReusableSandbox(
        trial.deployed[spec.name], configuration, state
    )


async def try_reuse(trial: Trial, spec: SandboxSpec) -> bool:
    """Reset an idle sandbox and give it to the trial. Returns False if none could be reused."""
    run = trial.run
    idle = run.idle_sandboxes[trial.spec.name, spec.name]
    if not idle:
        return False
    reusable = idle.pop()
    reusable.services.sandbox.link.paused_time.attach_to_current()
    reusable.services.egress.set_router(trial.router)
    trial.deployed[spec.name] = reusable.services
    trial.sandbox_ids[spec.name] = reusable.services.sandbox.id
    try:
        await _reset(trial, spec, reusable)
    except (Fault, TemplateError) as error:
        trial.result.reuse[spec.name] = f"replaced: {error}"
        run.folder.notice(f"sandbox `{spec.name}` was thrown away and replaced: {error}")
        trial.deployed.pop(spec.name).close()
        # If this fails, the end of the run tries again.
        await run.resources.release([trial.sandbox_ids.pop(spec.name)])
        return False
    trial.reusable_sandboxes[spec.name] = reusable
    trial.result.reuse[spec.name] = "reused"
    trial.router.add(reusable.services)
    return True


def offer_for_reuse(trial: Trial) -> None:
    """Move reusable sandboxes from the trial to the run's idle list, if later trials need them."""
    if not trial.was_graded:
        return
    run = trial.run
    for services in trial.deployed.values():
        services.egress.set_router(None)
    for role, reusable in trial.reusable_sandboxes.items():
        idle = run.idle_sandboxes[trial.spec.name, role]
        if len(idle) < run.trials_awaiting_deploy[trial.spec.name]:
            idle.append(reusable)
            del trial.deployed[role]
            del trial.sandbox_ids[role]


def _configuration_digest(trial: Trial, spec: SandboxSpec) -> str:
    """A digest that is equal for two cases which would have deployed the same sandbox."""
    services = [
        (render_command(service.run, trial.scope), render(service.env, trial.scope))
        for service in spec.services.values()
    ]
    image = trial.start_snapshots.get(spec.name)
    env = render([spec.env, spec.broker], trial.scope)
    functions = fingerprint([service.functions for service in spec.services.values()])
    return digest([image, env, services, functions, _seed_digest(trial, spec)])


def _seed_digest(trial: Trial, spec: SandboxSpec) -> str:
    """A digest of what decides the files that seed leaves, since a reset need not remove them."""
    steps = [step for step in trial.spec.seed if step.sandbox == spec.name and step.kind != "call"]
    used = names_used(steps)
    if any(step.save in used for step in trial.spec.seed):
        used = names_used(trial.spec.seed)
    return fingerprint([steps, {name: it for name, it in trial.spec.vars.items() if name in used}])


def _receives_agent_files(trial: Trial, spec: SandboxSpec) -> bool:
    """Whether a grader's `take` copies the agent's files into the sandbox, where they may run."""
    graders = (check.test.needs.grader for check in trial.spec.checks_and_metrics)
    return any(grader and grader.take and grader.sandbox == spec.name for grader in graders)


async def _read_sandbox_states(trial: Trial, spec: SandboxSpec) -> JsonObject:
    """The sandbox's states. Raises `Fault` unless each of them can be read whole."""
    reading = await read_states(trial.spec.states_of(spec.name), trial.step_context(), trial.scope)
    if reading.unreadable:
        raise Fault(reading.unreadable[0].message)
    for name, value in reading.values.items():
        cut = too_long(value)
        if cut:
            raise Fault(f"state `{name}`: {cut}")
    return reading.values


async def _reset(trial: Trial, spec: SandboxSpec, reusable: ReusableSandbox) -> None:
    """Run the `reset` steps. Raises `Fault` unless the sandbox is then as good as new."""
    if reusable.configuration != _configuration_digest(trial, spec):
        raise Fault("this case configures it differently")
    if reusable.services.has_unanswered_call:
        raise Fault("a call of an earlier trial was never answered, and could yet change the state")
    await reusable.services.sandbox.kill_group("runner")  # what seed steps and graders left running
    await _perform_reset_steps(trial, spec)
    if reusable.services.has_lost_session:
        raise Fault("one of its servers has ended an MCP session")
    dead = await reusable.services.find_dead()
    if dead:
        raise Fault(dead[0].message)
    change = await compute(
        difference, reusable.initial_state, await _read_sandbox_states(trial, spec)
    )
    if change:
        raise Fault(f"after reset its state is not what it was at first: {change}")


async def _perform_reset_steps(trial: Trial, spec: SandboxSpec) -> None:
    scope = dict(trial.scope)
    for step in spec.reset:
        if not condition_holds(step.when, scope):
            continue
        result = await perform_step(step, render_arguments(step, scope), trial.step_context())
        if result.failure and not step.may_fail:
            raise Fault(f"the reset step on line {step.at.line} failed: {result.failure}")
        if step.save:
            scope[step.save] = result.saved

"""Says what a run would build, create and call, without doing any of it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import Struct

from vercel_eval.agents.registry import kind_of
from vercel_eval.backends.protocol import Backend
from vercel_eval.execution.admission import admit, read_secrets
from vercel_eval.execution.agent_resolution import with_external_agents
from vercel_eval.execution.baseline import choose_baseline
from vercel_eval.execution.options import Options
from vercel_eval.execution.planning import plan_jobs, selection_notices, shard_of, specs_to_run
from vercel_eval.execution.sandbox_needs import client_for, sandboxes_needed
from vercel_eval.images.snapshots import image_entry
from vercel_eval.images.stages import Stage, last_stage
from vercel_eval.json_types import JsonObject
from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.keys.value_types import Command
from vercel_eval.spec.model import Check, Image, SandboxSpec, Spec, Step
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.steps import render_arguments
from vercel_eval.text import brief, clip, plural
from vercel_eval.trial.auxiliary.setup import spec_without_agent
from vercel_eval.trial.context import Job

_MAX_WIDTH = 120  # characters of a command or its arguments, to keep each on about one line


class SpecPreview(Struct, frozen=True, kw_only=True):
    name: str
    case: str  # the first case, whose values the steps are shown with
    trials: int
    phases: dict[str, list[str]]


class Preview(Struct, frozen=True, kw_only=True):
    backend: str
    trials: int
    sandboxes: int
    notices: list[str]
    specs: list[SpecPreview]


async def preview(specs: Sequence[Spec], options: Options) -> Preview:
    """Describe the run. Raises `Refusal` for whatever a real run would refuse."""
    specs = specs_to_run(specs, options.flags, options.invocation.unchanged)
    specs = with_external_agents(specs, options.flags)
    read_secrets(specs)
    planned = plan_jobs(specs, options.flags)
    baseline = choose_baseline(specs, planned, options.invocation)
    jobs = shard_of(planned, options.flags)
    by_spec: dict[str, list[Job]] = {}
    for job in jobs:
        by_spec.setdefault(job.spec.name, []).append(job)
    async with client_for(planned, options.backend) as backend:
        notices = [*selection_notices(specs, options.invocation, len(jobs)), *baseline.notices]
        notices += await admit(specs, jobs, backend, options.flags)
        previews = [await _spec_preview(own, backend) for own in by_spec.values()]
    return Preview(
        backend=backend.settings["name"],
        trials=len(jobs),
        sandboxes=sum(
            len(spec.used_sandboxes)
            for spec in (*(job.spec for job in jobs), *_reference_trials(jobs))
        ),
        notices=notices,
        specs=previews,
    )


def _reference_trials(jobs: Sequence[Job]) -> list[TrialSpec]:
    """One spec for each case whose plan must be run for `same_as`."""
    by_case = {(job.spec.name, job.spec.case): job.spec for job in jobs}
    return [
        spec_without_agent(spec, "plan") for spec in by_case.values() if spec.checks_against_plan
    ]


async def _spec_preview(jobs: Sequence[Job], backend: Backend) -> SpecPreview:
    spec = jobs[0].spec
    build = []
    own_case = [job for job in jobs if job.spec.case == spec.case]
    needed = sandboxes_needed(own_case)
    shown = replace(spec, also_uses=frozenset(needed))
    for image in shown.used_images:
        build += await _describe_image(image, backend)
    others = len(_distinct_images(jobs) - _distinct_images(own_case))
    if others:
        build.append(f"and {plural(others, 'more image')} for other cases")
    references = len(_reference_trials(jobs))
    if references:
        build.append(
            f"the plan, for `same_as`: {plural(references, 'play')} in sandboxes of their own"
        )
    deploy: list[str] = []
    for sandbox in spec.sandboxes.values():
        unused = [f"sandbox {sandbox.name}: not created, as nothing uses it"]
        deploy += _describe_sandbox(sandbox) if sandbox.name in needed else unused
    deploy += [f"server {name}: {_one_line(each.url)}" for name, each in spec.servers.items()]
    deploy += [f"mock {name}: {', '.join(each.tools)}" for name, each in spec.mocks.items()]
    seed = [_describe_step(step, spec.vars) for step in spec.seed]
    seed += [
        f"state {name}: {_describe_step(state.step, spec.vars)}"
        for name, state in spec.state.items()
        if name not in spec.mocks
    ]
    phases = {
        "build": build,
        "deploy": deploy,
        "seed": seed,
        "run": [
            *_describe_agents(jobs),
            *(f"trigger on {_one_line(it.call)}: {', '.join(it.effects)}" for it in spec.triggers),
        ],
        "grade": [_describe_check(check) for check in spec.checks],
        "verify": [_describe_check(check) for check in (*spec.verify, *spec.metrics)],
    }
    if spec.teardown:
        phases["cleanup"] = [_describe_step(step, spec.vars) for step in spec.teardown]
    return SpecPreview(name=spec.name, case=spec.case, trials=len(jobs), phases=phases)


def _distinct_images(jobs: Sequence[Job]) -> set[str]:
    images = {id(image): image for job in jobs for image in job.spec.used_images}
    return set(map(fingerprint, images.values()))


async def _describe_image(image: Image, backend: Backend) -> list[str]:
    stage = last_stage(image, await backend.recipe(image))
    if image_entry(backend, stage.key).recorded():
        return [f"image {image.name}: built before, and reused unless it has expired"]
    origin = image.dockerfile.written if image.dockerfile else image.base
    return [f"image {image.name}: build from {origin}", *_describe_stage(stage, image, backend)]


def _describe_stage(stage: Stage, image: Image, backend: Backend) -> list[str]:
    """Describe what is left to build of `stage` and its parent."""
    if image_entry(backend, stage.key).recorded():
        return ["  its packages were installed before, and are reused unless they have expired"]
    lines = _describe_stage(stage.parent, image, backend) if stage.parent else []
    if image.apt and not stage.parent:
        lines.append(f"  apt {' '.join(image.apt)}")
    for target, source in stage.copy.items():
        lines.append(f"  copy {source.written} to {target} ({plural(len(source.files), 'file')})")
    commands = [*(install.command for install in stage.installs), *stage.run]
    lines += [f"  $ {_one_line(command)}" for command in commands]
    return lines


def _describe_sandbox(sandbox: SandboxSpec) -> Iterator[str]:
    network = sandbox.network
    memory = sandbox.size.memory
    facts = {
        "image": sandbox.image,
        "cpu": sandbox.size.cpu,
        "network": network if isinstance(network, str) else " ".join(network),
        "reach": " ".join(sandbox.reach),
        "workdir": sandbox.workdir,
        "persist": sandbox.persist,
        "memory": f"{memory / 2**30:g}GB" if memory else None,
    }
    given = ", ".join(f"{name} {value}" for name, value in facts.items() if value)
    yield f"sandbox {sandbox.name}: {given}"
    for service in sandbox.services.values():
        what = f"the functions of {service.functions.written}" if service.functions else service.run
        yield f"  service {service.name}: {_one_line(what)}"


def _describe_agents(jobs: Sequence[Job]) -> Iterator[str]:
    first = {job.spec.player: job.spec for job in reversed(jobs)}
    for player, count in Counter(job.spec.player for job in jobs).items():
        spec = first[player]
        trials = plural(count, "trial")
        yield f"agent {player.name}, {trials}, at most {spec.agent.timeout:g}s each"
        install = spec.agent.install
        if install:
            project = [install.project.written] if install.project else []
            packages = (*install.apt, *install.pip, *install.npm, *project)
            added = (*packages, *install.copy, *install.run)
            yield f"  install {_one_line(added)}"
        if spec.skills:
            yield f"  skills {_one_line(tuple(skill.name for skill in spec.skills))}"
        if spec.withholds_skills:
            yield f"  without the task's skills {_one_line(tuple(spec.agent.skills))}"
        for target, source in spec.agent_files.items():
            yield f"  file {target} from {source.written}"
        yield from _describe_script(spec, kind_of(player).key)


def _describe_script(spec: TrialSpec, key: str | None) -> Iterator[str]:
    """What can be known beforehand of the agent that the spec describes under `key`."""
    if key == "plan":
        for step in spec.agent.plan or ():
            yield f"  {_describe_step(step, spec.vars)}"
    elif key == "command" and spec.agent.command:
        yield f"  run {_one_line(spec.agent.command.run)}"
        if spec.agent.command.model:
            yield f"  relay to {spec.agent.command.model.id}"


def _describe_step(step: Step, vars: JsonObject) -> str:
    line = f"{step.kind} {_one_line(step.target)}"
    if step.args:
        try:
            args = render_arguments(step, vars)
        except TemplateError:  # the arguments need a secret, or a value that an earlier step saves
            args = step.args
        line += f" {brief(args, _MAX_WIDTH)}"
    if step.source:
        line += f" from {step.source.label}"
    if step.sandbox:
        line += f" (in {step.sandbox})"
    if step.by == "user":
        line += " by the user"
    if step.before_turn:
        line += f" before turn {step.before_turn}"
    if step.when:
        line += f" when {_one_line(step.when)}"
    return line


def _describe_check(check: Check) -> str:
    needs = check.test.needs
    line = f"{'metric ' * check.is_metric}{check.name}: {check.kind}"
    if needs.grader:
        line += f" {_one_line(needs.grader.run)}"
    if needs.server:
        line += f" of {needs.server}"
    if needs.model:
        line += f" {needs.model.id}"
    if check.after_turn:
        line += f" after turn {check.after_turn}"
    return line


def _one_line(command: Command) -> str:
    text = command if isinstance(command, str) else " ".join(command)
    return clip(" ".join(text.split()), _MAX_WIDTH)

"""Says what a run would build, create and call, without doing any of it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vercel_eval.backends.protocol import Backend
from vercel_eval.backends.registry import client
from vercel_eval.engine.admission import admit, check_isolation, plan_jobs, read_secrets
from vercel_eval.engine.context import Job, Options
from vercel_eval.engine.images import image_key
from vercel_eval.engine.recipes import install_commands
from vercel_eval.engine.snapshots import Shelf
from vercel_eval.paths import cache_dir
from vercel_eval.records.results import Record
from vercel_eval.spec.model import Check, Command, Spec, Step
from vercel_eval.spec.templates import TemplateError
from vercel_eval.steps import arguments
from vercel_eval.text import brief, clip, plural


def _line(command: Command) -> str:
    return clip(" ".join((command if isinstance(command, str) else " ".join(command)).split()), 120)


def _step(step: Step, vars: Mapping[str, Any]) -> str:
    try:
        args = arguments(step, vars) if step.kind == "call" else {}
    except TemplateError:  # it needs a secret, or what an earlier step saves
        args = dict(step.args)
    return (
        f"{step.kind} {_line(step.target)}"
        + (f" {brief(args, 120)}" if args else "")
        + (step.sandbox and f" (in {step.sandbox})")
    )


def _check(check: Check) -> str:
    detail = _line(check.options["run"]) if check.kind == "command" else getattr(check.options.get("model"), "id", "")
    return f"{check.name}: {check.kind} {detail}".rstrip()


async def _build(spec: Spec, backend: Backend) -> list[str]:
    lines = []
    for image in spec.used_images:
        key = image_key(image, await backend.recipe(image))
        if Shelf(backend, cache_dir() / "images", key).recorded():
            lines.append(f"image {image.name}: built before, and reused unless it has expired")
            continue
        lines.append(f"image {image.name}: build from {image.dockerfile.written if image.dockerfile else image.base}")
        lines += [f"  apt {' '.join(image.apt)}"] * bool(image.apt)
        lines += [
            f"  copy {each.written} to {path} ({plural(len(each.files), 'file')})" for path, each in image.copy.items()
        ]
        lines += [f"  $ {_line(command)}" for command in (*install_commands(image), *image.run)]
    return lines


def _deploy(spec: Spec) -> Iterator[str]:
    for name, sandbox in spec.sandboxes.items():
        network = sandbox.network if isinstance(sandbox.network, str) else " ".join(sandbox.network)
        facts = {"image": sandbox.image, "cpu": sandbox.size.cpu, "network": network, "persist": sandbox.persist}
        facts["memory"] = sandbox.size.memory and f"{sandbox.size.memory / 2**30:g}GB"
        yield f"sandbox {name}: " + ", ".join(f"{key} {value}" for key, value in facts.items() if value)
        yield from (f"  service {each.name}: {_line(each.run)}" for each in sandbox.services.values())


def _run(spec: Spec, jobs: Sequence[Job]) -> Iterator[str]:
    case = jobs[0].case
    for agent, count in Counter(job.agent for job in jobs).items():
        yield f"agent {agent}, {plural(count, 'trial')}, at most {spec.agent.timeout:g}s each"
        if agent == "plan":
            yield from (f"  {_step(step, case.vars)}" for step in spec.plan_of(case) or ())
        elif agent == "command" and spec.agent.command:
            yield f"  run {_line(spec.agent.command.run)}"


async def preview(specs: Sequence[Spec], options: Options) -> Record:
    """Refuses what a real run would refuse. Steps are shown with the first case's values."""
    read_secrets(specs)
    jobs = plan_jobs(specs, options)
    described = []
    async with client(options.backend) as backend:
        notices = await admit(specs, backend)
        check_isolation(jobs, backend, options)
        for spec in specs:
            if own := [job for job in jobs if job.spec is spec]:
                vars = own[0].case.vars
                phases = {
                    "build": await _build(spec, backend),
                    "deploy": list(_deploy(spec)),
                    "seed": [_step(step, vars) for step in spec.seed]
                    + [f"state {name}: {_step(each.step, vars)}" for name, each in spec.state.items()],
                    "run": list(_run(spec, own)),
                    "grade": [_check(check) for check in spec.checks],
                    "verify": [_check(check) for check in spec.verify],
                }
                described.append({"name": spec.name, "case": own[0].case.id, "trials": len(own), "phases": phases})
    sandboxes = sum(len(job.spec.sandboxes) for job in jobs)
    return {
        "backend": backend.settings["name"],
        "trials": len(jobs),
        "sandboxes": sandboxes,
        "notices": notices,
        "specs": described,
    }

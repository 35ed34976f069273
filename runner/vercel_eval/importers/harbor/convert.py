"""Converts one Harbor task to a spec."""

import json
import re
import tomllib
from pathlib import Path

from vercel_eval.errors import Refusal
from vercel_eval.importers.conversion import ConvertedTask, SpecPart, read_text, without_empty
from vercel_eval.importers.discovery import FoundTask
from vercel_eval.importers.harbor.compose import read_compose
from vercel_eval.importers.harbor.conversion import HarborConversion, spec_user
from vercel_eval.importers.harbor.environment import (
    ConvertedEnvironment,
    convert_environment,
    network_of,
)
from vercel_eval.importers.harbor.table import Table
from vercel_eval.importers.harbor.task_steps import (
    TaskStep,
    artifacts_of,
    healthcheck_steps,
    read_steps,
    solution_folder,
    solution_steps,
)
from vercel_eval.importers.harbor.verifiers import convert_checks, has_separate_verifier
from vercel_eval.spec.host.skills import is_skill_file
from vercel_eval.spec.templates.rendering import escape_template

_CANARY = re.compile(r"<!--.*canary.*-->|#.*canary.*", re.IGNORECASE)
_CLEAR_TESTS = "find /tests /logs/verifier -mindepth 1 -delete"
_SKILLS = "Your skills, if any, are in {folder}. The SKILL.md of each says when and how to use it."


def _instruction(conversion: HarborConversion, folder: Path) -> str:
    """Return the instruction as a template. Its leading canary lines move to `conversion`."""
    lines = read_text(folder / "instruction.md").split("\n")
    while lines and _CANARY.fullmatch(lines[0].strip()):
        conversion.canaries.append(lines.pop(0).strip())
    while lines and not lines[0].strip():
        del lines[0]
    return escape_template("\n".join(lines))


def _seed(
    conversion: HarborConversion, converted: ConvertedEnvironment, steps: list[TaskStep], user: str
) -> list[SpecPart]:
    environment = steps[0].task.table("environment")
    folders = "/logs/agent /logs/verifier /logs/artifacts" + (" /solution" if user else "")
    seed: list[SpecPart] = [{"run": f"mkdir -p {folders} && chmod 777 {folders}"}]
    files = conversion.task / "environment"
    names = {path.name for path in files.glob("*")}
    has_build_files = "Dockerfile" in names or "docker-compose.yaml" in names
    if environment.text("docker_image") and names and not has_build_files:
        seed.append({"write": ".", "from": conversion.path(files)})
    seed += healthcheck_steps(environment.table("healthcheck"), converted.user)
    for earlier, step in zip([None, *steps], steps, strict=False):
        if step.turn:
            when = {"before_turn": step.turn} if earlier else {}
            seed += [when | each for each in _seed_for_step(conversion, step, earlier, user)]
    return seed


def _seed_for_step(
    conversion: HarborConversion, step: TaskStep, earlier: TaskStep | None, user: str
) -> list[SpecPart]:
    seed: list[SpecPart] = []
    if earlier and not has_separate_verifier(earlier):
        seed.append({"run": _CLEAR_TESTS})
    files = step.folder / "workdir"
    if files.is_dir():
        seed.append({"write": ".", "from": conversion.path(files)})
    if (files / "setup.sh").is_file():
        seed.append(without_empty(run="bash setup.sh", user=user, timeout="10m"))
    return seed + healthcheck_steps(step.own.table("healthcheck"), user)


def _artifacts(converted: ConvertedEnvironment, steps: list[TaskStep]) -> list[str | SpecPart]:
    places = {(each.host, each.path): None for step in steps for each in artifacts_of(step)}
    return [
        path if host == "main" else {"sandbox": converted.hosts[host], "path": path}
        for host, path in places
        if host in converted.hosts
    ]


def _agent_timeout(conversion: HarborConversion, steps: list[TaskStep]) -> float | str:
    limits = [step.timeout("agent") for step in steps]
    if len(steps) > 1:
        conversion.leave_out("a time limit and a fresh context for each step")
    if all(limits):
        return sum(limits)
    conversion.leave_out("unlimited time (it is 24h)")
    return "24h"


def _agent_user(
    conversion: HarborConversion, converted: ConvertedEnvironment, steps: list[TaskStep]
) -> str:
    written = [step.setting("agent", "user", str, int) for step in steps]
    users = [converted.user if user is None else spec_user(user) for user in written]
    if len(set(users)) > 1:
        conversion.block("the agent is the first step's user in every step")
    return users[0]


def _set_agent_network(
    conversion: HarborConversion, converted: ConvertedEnvironment, steps: list[TaskStep]
) -> None:
    sandbox = converted.sandboxes["agent"]
    usual = network_of(steps[0].task.table("agent"), sandbox["network"])
    networks = [network_of(step.own.table("agent"), usual) for step in steps]
    if any(network != networks[0] for network in networks):
        conversion.block("the agent has the first step's network in every step")
    sandbox["network"] = networks[0]


def _skills(conversion: HarborConversion) -> str:
    """Return the folder of the task's skills as the spec writes it, or nothing if it has none."""
    folder = conversion.task / "environment" / "skills"
    has_skills = any(is_skill_file(path.name) for path in folder.rglob("*"))
    return conversion.path(folder) if has_skills else ""


def _agent(
    conversion: HarborConversion, converted: ConvertedEnvironment, steps: list[TaskStep], user: str
) -> SpecPart:
    config = steps[0].task
    skills_dir = config.table("environment").text("skills_dir")
    agent = without_empty(
        tools=["terminal", "process", "files", *(f"{name}.*" for name in converted.servers.names)],
        run_as=user,
        timeout=_agent_timeout(conversion, steps),
        keep_processes=True,  # Harbor's tests may look for a server that the agent started
        system=skills_dir and escape_template(_SKILLS.format(folder=skills_dir)),
        skills=_skills(conversion),
    )
    env = conversion.env(config.table("solution").get("env", dict))
    plan = []
    for step in steps:
        plan += solution_steps(conversion, [conversion.task, step.folder], env)
        if len(steps) > 1:
            plan.append({"respond": "Done."})
    if len(steps) > 1:
        agent["user"] = {"say": [_instruction(conversion, step.folder) for step in steps[1:]]}
    agent["plan"] = plan
    return agent


def _scoring(
    conversion: HarborConversion, steps: list[TaskStep], checks: list[SpecPart]
) -> SpecPart:
    """Turn the control off if a step has no solution, or each failure there would be an error."""
    is_solved = all(solution_folder([conversion.task, step.folder]) for step in steps)
    return {"checks": checks} | ({} if is_solved or len(steps) == 1 else {"control": False})


def _read_config(conversion: HarborConversion) -> Table:
    path = conversion.task / "task.toml"
    try:
        config = Table(tomllib.loads(read_text(path)), str(path))
    except tomllib.TOMLDecodeError as error:
        raise Refusal(f"{path} is not valid TOML: {error}") from None
    config.mark_read("version")
    config.mark_read("schema_version")
    return config


def _block_unread(conversion: HarborConversion, *tables: Table) -> None:
    """Block the spec for each setting that was never read, since it may change the score."""
    for table in tables:
        for key in table.unread():
            conversion.block(f"`{key}` in {Path(table.file).name} has no equivalent")


def _spec(conversion: HarborConversion) -> SpecPart:
    """Return the whole spec, and note in `conversion` what is lost. Raises `Refusal`."""
    config = _read_config(conversion)
    environment = config.table("environment")
    compose = read_compose(conversion, environment)
    converted = convert_environment(conversion, environment, compose)
    steps = read_steps(conversion, config)
    _set_agent_network(conversion, converted, steps)
    user = _agent_user(conversion, converted, steps)
    checks = convert_checks(conversion, converted, steps)
    prompt = _instruction(conversion, steps[0].folder)
    agent = _agent(conversion, converted, steps, user)
    seed = _seed(conversion, converted, steps, user)
    # Steps and checks must name their sandbox only when there are several.
    if len(converted.sandboxes) > 1:
        seed = [step | {"sandbox": "agent"} for step in seed]
    else:
        for check in checks:
            del check["command"]["sandbox"]
    artifacts = _artifacts(converted, steps)
    about = dict(config.get("task", dict) or {})
    description = about.pop("description", "")
    build_timeout = environment.number("build_timeout_sec")
    provenance = without_empty(
        task=about, source=config.get("source"), metadata=config.get("metadata")
    )
    _block_unread(conversion, config, compose)
    spec = without_empty(
        version=1,
        name=conversion.name,
        description=description,
        blocked=conversion.blockers,
        secrets=sorted(conversion.secrets),
        images=converted.images,
        sandboxes=converted.sandboxes,
        servers=converted.servers.remote,
        seed=seed,
        prompt=prompt,
        agent=agent,
        scoring=_scoring(conversion, steps, checks),
        artifacts=artifacts,
        timeouts=without_empty(build=build_timeout),
    )
    if provenance:
        # The trip through JSON turns TOML's dates and times into text.
        spec["x-harbor"] = json.loads(json.dumps(provenance, default=str))
    return spec


def convert(task: FoundTask) -> ConvertedTask:
    """Return the spec of a Harbor task. Raises `Refusal`."""
    conversion = HarborConversion(task.folder, task.target, task.name)
    spec = _spec(conversion)
    origin = f"Imported from the Harbor task {task.folder.resolve().name}."
    return conversion.finish(spec, [*dict.fromkeys(conversion.canaries), origin])

"""Converts one task to the data of a spec."""

import json
import re
import tomllib
from pathlib import Path

from vercel_eval.errors import Refusal
from vercel_eval.importers.harbor import scripts
from vercel_eval.importers.harbor.compose import read_compose
from vercel_eval.importers.harbor.environment import (
    ConvertedEnvironment,
    convert_environment,
    network_of,
)
from vercel_eval.importers.harbor.state import (
    Conversion,
    SpecPart,
    read_text,
    spec_user,
    without_empty,
)
from vercel_eval.importers.harbor.table import Table
from vercel_eval.importers.harbor.task_steps import TaskStep, artifacts_of, read_steps
from vercel_eval.importers.harbor.verifiers import convert_checks, has_separate_verifier
from vercel_eval.spec.templates.rendering import literal
from vercel_eval.spec.yaml.writing import to_yaml
from vercel_eval.text import printable

_CANARY = re.compile(r"<!--.*canary.*-->|#.*canary.*", re.IGNORECASE)
_CLEAR_TESTS = "find /tests /logs/verifier -mindepth 1 -delete"
_SKILLS = "You have skills in {folder}. The SKILL.md of each says when and how to use it."


def _instruction(draft: Conversion, folder: Path) -> str:
    """Return the instruction as a template. Its leading canary lines move to the draft."""
    lines = read_text(folder / "instruction.md").split("\n")
    while lines and _CANARY.fullmatch(lines[0].strip()):
        draft.canaries.append(lines.pop(0).strip())
    while lines and not lines[0].strip():
        del lines[0]
    return literal("\n".join(lines))


def _seed(
    draft: Conversion, world: ConvertedEnvironment, steps: list[TaskStep], user: str
) -> list[SpecPart]:
    environment = steps[0].task.table("environment")
    folders = "/logs/agent /logs/verifier /logs/artifacts" + (" /solution" if user else "")
    seed: list[SpecPart] = [{"run": f"mkdir -p {folders} && chmod 777 {folders}"}]
    files = draft.task / "environment"
    names = {path.name for path in files.glob("*")}
    has_build_files = "Dockerfile" in names or "docker-compose.yaml" in names
    if environment.text("docker_image") and names and not has_build_files:
        seed.append({"write": ".", "from": draft.path(files)})
    seed += scripts.healthcheck_steps(environment.table("healthcheck"), world.user)
    for earlier, step in zip([None, *steps], steps, strict=False):
        if step.turn:
            when = {"before_turn": step.turn} if earlier else {}
            seed += [when | each for each in _seed_of(draft, step, earlier, user)]
    return seed


def _seed_of(
    draft: Conversion, step: TaskStep, earlier: TaskStep | None, user: str
) -> list[SpecPart]:
    seed: list[SpecPart] = []
    if earlier and not has_separate_verifier(earlier):
        seed.append({"run": _CLEAR_TESTS})
    files = step.folder / "workdir"
    if files.is_dir():
        seed.append({"write": ".", "from": draft.path(files)})
    if (files / "setup.sh").is_file():
        seed.append(without_empty(run="bash setup.sh", user=user, timeout="10m"))
    return seed + scripts.healthcheck_steps(step.own.table("healthcheck"), user)


def _artifacts(world: ConvertedEnvironment, steps: list[TaskStep]) -> list[str | SpecPart]:
    places = {(each.host, each.path): None for step in steps for each in artifacts_of(step)}
    return [
        path if host == "main" else {"sandbox": world.hosts[host], "path": path}
        for host, path in places
        if host in world.hosts
    ]


def _agent_timeout(draft: Conversion, steps: list[TaskStep]) -> float | str:
    limits = [step.seconds("agent") for step in steps]
    if len(steps) > 1:
        draft.leave_out("a time limit and a fresh context for each step")
    if all(limits):
        return sum(limits)
    draft.leave_out("unlimited time (it is 24h)")
    return "24h"


def _agent_user(draft: Conversion, world: ConvertedEnvironment, steps: list[TaskStep]) -> str:
    written = [step.setting("agent", "user", str, int) for step in steps]
    users = [world.user if user is None else spec_user(user) for user in written]
    if len(set(users)) > 1:
        draft.block("the agent is the first step's user in every step")
    return users[0]


def _set_agent_network(
    draft: Conversion, world: ConvertedEnvironment, steps: list[TaskStep]
) -> None:
    sandbox = world.sandboxes["agent"]
    usual = network_of(steps[0].task.table("agent"), sandbox["network"])
    networks = [network_of(step.own.table("agent"), usual) for step in steps]
    if any(network != networks[0] for network in networks):
        draft.block("the agent has the first step's network in every step")
    sandbox["network"] = networks[0]


def _agent(
    draft: Conversion, world: ConvertedEnvironment, steps: list[TaskStep], user: str
) -> SpecPart:
    config = steps[0].task
    skills = config.table("environment").text("skills_dir")
    agent = without_empty(
        tools=["terminal", "process", "files", *(f"{name}.*" for name in world.servers.names)],
        run_as=user,
        timeout=_agent_timeout(draft, steps),
        keep_processes=True,  # Harbor's tests may look for a server that the agent started
        system=skills and literal(_SKILLS.format(folder=skills)),
    )
    env = draft.env(config.table("solution").get("env", dict))
    plan = []
    for step in steps:
        plan += scripts.solution_steps(draft, [draft.task, step.folder], env)
        if len(steps) > 1:
            plan.append({"respond": "Done."})
    if len(steps) > 1:
        agent["user"] = {"say": [_instruction(draft, step.folder) for step in steps[1:]]}
    agent["plan"] = plan
    return agent


def _scoring(draft: Conversion, steps: list[TaskStep], checks: list[SpecPart]) -> SpecPart:
    """A plan that lacks a step is no control: every failure at that step would be an error."""
    is_solved = all(scripts.solution_folder([draft.task, step.folder]) for step in steps)
    return {"checks": checks} | ({} if is_solved or len(steps) == 1 else {"control": False})


def _read_config(draft: Conversion) -> Table:
    path = draft.task / "task.toml"
    try:
        config = Table(tomllib.loads(read_text(path)), str(path))
    except tomllib.TOMLDecodeError as error:
        raise Refusal(f"{path} is not valid TOML: {error}") from None
    config.mark_read("version")
    config.mark_read("schema_version")
    return config


def _block_unread(draft: Conversion, *tables: Table) -> None:
    """Nothing is known of a setting that the conversion never looked at, so it may matter."""
    for table in tables:
        for key in table.unread():
            draft.block(f"`{key}` in {Path(table.file).name} has no equivalent")


def convert(draft: Conversion) -> SpecPart:
    """Return the whole spec, and note in `draft` what is not carried over. Raises `Refusal`."""
    config = _read_config(draft)
    environment = config.table("environment")
    compose = read_compose(draft)
    world = convert_environment(draft, environment, compose)
    steps = read_steps(draft, config)
    _set_agent_network(draft, world, steps)
    user = _agent_user(draft, world, steps)
    checks = convert_checks(draft, world, steps)
    prompt = _instruction(draft, steps[0].folder)
    agent = _agent(draft, world, steps, user)
    seed = _seed(draft, world, steps, user)
    # Steps and checks must name their sandbox only when there are several.
    if len(world.sandboxes) > 1:
        seed = [step | {"sandbox": "agent"} for step in seed]
    else:
        for check in checks:
            del check["command"]["sandbox"]
    artifacts = _artifacts(world, steps)
    about = dict(config.get("task", dict) or {})
    description = about.pop("description", "")
    build_timeout = environment.number("build_timeout_sec")
    credit = without_empty(task=about, source=config.get("source"), metadata=config.get("metadata"))
    _block_unread(draft, config, compose)
    spec = without_empty(
        version=1,
        name=draft.target.stem,
        description=description,
        blocked=draft.blockers,
        secrets=sorted(draft.secrets),
        images=world.images,
        sandboxes=world.sandboxes,
        servers=world.servers.remote,
        seed=seed,
        prompt=prompt,
        agent=agent,
        scoring=_scoring(draft, steps, checks),
        artifacts=artifacts,
        timeouts=without_empty(build=build_timeout),
    )
    if credit:
        # The trip through JSON turns TOML's dates and times into text.
        spec["x-harbor"] = json.loads(json.dumps(credit, default=str))
    return spec


def _header(draft: Conversion) -> str:
    """Return the comment that says where the spec came from and what was lost."""
    comments = list(dict.fromkeys(draft.canaries))
    comments.append(f"Imported from the Harbor task {draft.task.resolve().name}.")
    if draft.harmless:
        comments.append(f"Left out as harmless: {'; '.join(draft.harmless)}.")
    lines = [printable(" ".join(comment.split())) for comment in comments]
    return "".join(f"# {line}\n" for line in lines)


def spec_text(draft: Conversion, spec: SpecPart) -> str:
    """Return the text of the spec's file."""
    return _header(draft) + to_yaml(spec)

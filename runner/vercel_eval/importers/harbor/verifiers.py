"""Converts a task's tests to checks, in the agent's sandbox or in one of their own."""

from pathlib import Path
from typing import NamedTuple

from vercel_eval.importers.harbor import compose, scripts
from vercel_eval.importers.harbor.environment import ConvertedEnvironment, network_of, sandbox_for
from vercel_eval.importers.harbor.state import Conversion, SpecPart, spec_user, without_empty
from vercel_eval.importers.harbor.table import Table
from vercel_eval.importers.harbor.task_steps import TaskStep, artifacts_of

_VERIFIER_SECONDS = 600  # Harbor's defaults
_COLLECT_SECONDS = 60


class _TestLocation(NamedTuple):
    """Where a step's tests run."""

    sandbox: str
    user: str
    has_tests: bool = False  # they are in its image


def has_separate_verifier(step: TaskStep) -> bool:
    """The step's own word counts first, and an `environment` implies a separate one."""
    mode = ""
    for verifier in (step.task.table("verifier"), step.own.table("verifier")):
        implied = "separate" if "environment" in verifier.data else mode
        mode = verifier.text("environment_mode") or implied
    return mode == "separate"


def convert_checks(
    draft: Conversion, world: ConvertedEnvironment, steps: list[TaskStep]
) -> list[SpecPart]:
    """The verifiers' own images and sandboxes are added to `world`."""
    only_last_counts = steps[0].task.text("multi_step_reward_strategy") == "final"
    may_stop = any("min_reward" in step.own.data for step in steps[:-1])
    checks = []
    for step in steps:
        *helpers, reward = _checks_of(draft, world, step)
        if only_last_counts and (may_stop or step is not steps[-1]):
            reward["weight"] = 0
        least = _min_reward(draft, step)
        if least and step is not steps[-1]:
            reward["stop_below"] = least
        for check in (*helpers, reward):
            command = check.pop("command")  # it is long, so it reads best last
            if step.turn:
                check |= without_empty(
                    after_turn=step.turn, unreached="skip" if step.turn > 1 else ""
                )
            checks.append(check | {"command": command})
    if only_last_counts and may_stop:
        if any(map(has_separate_verifier, steps)):
            draft.block("the final reward of a separate verifier is not read after `min_reward`")
        command = {"sandbox": "agent", "run": scripts.PRINT_REWARD, "score": "stdout"}
        checks.append({"name": "reward", "command": command})
    return checks


def _min_reward(draft: Conversion, step: TaskStep) -> float:
    least = step.own.get("min_reward", int, float, dict) or 0
    if not isinstance(least, dict):
        return float(least)
    if least.keys() - {"reward"}:
        draft.block(f"`{step.own.prefix}min_reward` names other rewards than `reward`")
    return float(least.get("reward", 0))


def _checks_of(draft: Conversion, world: ConvertedEnvironment, step: TaskStep) -> list[SpecPart]:
    """The last one gives the reward."""
    label = f"{step.folder.name}: " if step.turn else ""
    checks = _collect_hooks(draft, world, step, label)
    place = (
        _separate_location(draft, world, step)
        if has_separate_verifier(step)
        else _shared_location(draft, world, step)
    )
    folders = list(dict.fromkeys([draft.task, step.folder]))
    take = _paths_to_take(draft, world, step) if has_separate_verifier(step) else {}
    preparation = without_empty(sandbox=place.sandbox, take=take)
    preparation |= scripts.install_tests_command(draft, [] if place.has_tests else folders)
    written_user = step.setting("verifier", "user", str, int)
    user = place.user if written_user is None else spec_user(written_user)
    if user:  # only root can put the tests in place
        checks.append({"name": f"{label}tests are in place", "weight": 0, "command": preparation})
        preparation = {"sandbox": place.sandbox, "user": user, "run": ""}
    env = step.task.table("verifier").get("env", dict) or {}
    env = env | (step.own.table("verifier").get("env", dict) or {})
    run = preparation.pop("run") + scripts.RUN_TESTS + scripts.PRINT_REWARD
    timeout = step.seconds("verifier", _VERIFIER_SECONDS)
    command = preparation | without_empty(
        env=draft.env(env), run=run, score="stdout", timeout=timeout
    )
    return [*checks, {"name": f"{label}reward", "command": command}]


def _collect_hooks(
    draft: Conversion, world: ConvertedEnvironment, step: TaskStep, label: str
) -> list[SpecPart]:
    hooks = [
        hook
        for table in (step.task, step.own)
        for hook in table.table("verifier").tables("collect")
    ]
    checks = []
    for number, hook in enumerate(hooks, 1):
        command = without_empty(
            sandbox=_sandbox_of(draft, world, hook.text("service") or "main"),
            user=spec_user(hook.get("user", str, int)),
            run=f"set +e\n{hook.text('command')}",  # Harbor's shell goes on after a failure
            timeout=hook.number("timeout_sec", _COLLECT_SECONDS),
        )
        checks.append({"name": f"{label}collect {number}", "weight": 0, "command": command})
    return checks


def _sandbox_of(draft: Conversion, world: ConvertedEnvironment, host: str) -> str:
    if host not in world.hosts:
        draft.block(f"there is no Compose service `{host}`")
    return world.hosts.get(host, "agent")


def _paths_to_take(
    draft: Conversion, world: ConvertedEnvironment, step: TaskStep
) -> dict[str, list[str]]:
    take: dict[str, list[str]] = {}
    for artifact in dict.fromkeys(artifacts_of(step)):
        if artifact.has_exclusions:
            draft.block(f"the verifier gets all of {artifact.path}, whatever its `exclude` says")
        if not artifact.path.startswith("/"):
            draft.block(f"the verifier needs an absolute path for the artifact {artifact.path}")
        take.setdefault(_sandbox_of(draft, world, artifact.host), []).append(artifact.path)
    return take


def _shared_location(
    draft: Conversion, world: ConvertedEnvironment, step: TaskStep
) -> _TestLocation:
    usual = network_of(step.task.table("environment"))
    wanted = network_of(step.own.table("verifier"), network_of(step.task.table("verifier"), usual))
    if wanted != world.sandboxes["agent"]["network"]:
        draft.block("the tests have the agent's network, where Harbor gives them another")
    return _TestLocation("agent", world.user)


def _separate_location(
    draft: Conversion, world: ConvertedEnvironment, step: TaskStep
) -> _TestLocation:
    """Harbor starts a fresh container for each step's tests."""
    name = f"verifier-{step.turn}" if step.turn else "verifier"
    owners = [(step.own, step.folder), (step.task, draft.task)]
    environments = [
        table.table("verifier").table("environment")
        for table, _ in owners
        if "environment" in table.table("verifier").data
    ]
    environment = environments[0] if environments else step.task.table("environment")
    environment.mark_read("build_timeout_sec")
    images = [_image_with_tests(draft, table, folder) for table, folder in owners if table.data]
    own_image = next(filter(None, images), None)
    if own_image:
        world.images[name] = own_image.spec
    elif len(world.hosts) > 1:
        draft.block("the separate verifier gets no fresh copies of the sidecars")
    image = own_image or world.main_image
    sandbox = sandbox_for(draft, environment, name if own_image else "agent", image)
    usual = network_of(step.task.table("verifier"), sandbox["network"])
    world.sandboxes[name] = sandbox | {"network": network_of(step.own.table("verifier"), usual)}
    if image.settings.entrypoint:
        draft.block("the ENTRYPOINT of the separate verifier's image is not run")
    return _TestLocation(name, spec_user(image.settings.user), has_tests=bool(own_image))


def _image_with_tests(
    draft: Conversion, owner: Table, folder: Path
) -> compose.ContainerImage | None:
    """Return the verifier's image that the task or the step in `folder` defines, if any."""
    reference = owner.table("verifier").table("environment").text("docker_image")
    if reference:
        return compose.prebuilt_image(reference)
    if (folder / "tests" / "docker-compose.yaml").is_file():
        draft.block("the verifier's docker-compose.yaml is not read")
    if (folder / "tests" / "Dockerfile").is_file():
        return compose.built_image(draft, folder / "tests")
    return None

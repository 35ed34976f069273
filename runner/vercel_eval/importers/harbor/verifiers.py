"""Converts a task's tests to checks, in the agent's sandbox or in a separate sandbox."""

from pathlib import Path
from typing import NamedTuple

from vercel_eval.errors import Refusal
from vercel_eval.importers.conversion import SpecPart, without_empty
from vercel_eval.importers.harbor import compose
from vercel_eval.importers.harbor.conversion import HarborConversion, shell_script, spec_user
from vercel_eval.importers.harbor.environment import ConvertedEnvironment, network_of, sandbox_for
from vercel_eval.importers.harbor.table import Table
from vercel_eval.importers.harbor.task_steps import TaskStep, artifacts_of

# Harbor's default time limits.
_VERIFIER_SECONDS = 600
_COLLECT_SECONDS = 60


# As in Harbor, the tests' output goes to a file, and only the reward that they write counts.
_RUN_TESTS = """\
bash -c /tests/test.sh > /logs/verifier/test-stdout.txt 2>&1 || true
tail -c 20000 /logs/verifier/test-stdout.txt || true
echo
"""
# A task declares no names for its rewards, so they are found as the tests write them.
_PRINT_REWARD = """\
python3 -I - <<'END'
import json, os
os.chdir("/logs/verifier")
reward, rewards = None, {}
if os.path.exists("reward.json"):
    rewards = json.load(open("reward.json"))
    reward = rewards.pop("reward") if "reward" in rewards else sum(rewards.values()) / len(rewards)
elif os.path.exists("reward.txt"):
    reward = open("reward.txt").read().strip() or None
print(json.dumps({name: float(it) for name, it in rewards.items() if isinstance(it, (int, float))}))
print("the tests wrote no reward" if reward is None else float(reward))
END
"""


class _TestLocation(NamedTuple):
    """Where a step's tests run."""

    sandbox: str
    user: str
    has_tests: bool = False  # the sandbox's image already holds the tests


def has_separate_verifier(step: TaskStep) -> bool:
    """The step's setting overrides the task's, and an `environment` implies `separate`."""
    mode = ""
    for verifier in (step.task.table("verifier"), step.own.table("verifier")):
        implied = "separate" if "environment" in verifier.data else mode
        mode = verifier.text("environment_mode") or implied
    return mode == "separate"


def convert_checks(
    conversion: HarborConversion, converted: ConvertedEnvironment, steps: list[TaskStep]
) -> list[SpecPart]:
    """Return the checks, and add the separate verifiers' images and sandboxes to `converted`."""
    only_last_counts = steps[0].task.text("multi_step_reward_strategy") == "final"
    may_stop = any("min_reward" in step.own.data for step in steps[:-1])
    checks = []
    for step in steps:
        *helpers, reward = _checks_of(conversion, converted, step)
        if only_last_counts and (may_stop or step is not steps[-1]):
            reward["weight"] = 0
            del reward["command"]["metrics"]
        min_reward = _min_reward(conversion, step)
        if min_reward and step is not steps[-1]:
            reward["stop_below"] = min_reward
        for check in (*helpers, reward):
            command = check.pop("command")  # the long script reads best as the last key
            if step.turn:
                check |= without_empty(
                    after_turn=step.turn, unreached="skip" if step.turn > 1 else ""
                )
            checks.append(check | {"command": command})
    if only_last_counts and may_stop:
        if any(map(has_separate_verifier, steps)):
            conversion.block(
                "the final reward of a separate verifier is not read after `min_reward`"
            )
        command = {"sandbox": "agent", "run": _PRINT_REWARD, "score": "stdout", "metrics": "stdout"}
        checks.append({"name": "reward", "command": command})
    return checks


def _min_reward(conversion: HarborConversion, step: TaskStep) -> float:
    min_reward = step.own.get("min_reward", int, float, dict) or 0
    if not isinstance(min_reward, dict):
        return float(min_reward)
    if min_reward.keys() - {"reward"}:
        conversion.block(f"`{step.own.prefix}min_reward` names other rewards than `reward`")
    return float(min_reward.get("reward", 0))


def _checks_of(
    conversion: HarborConversion, converted: ConvertedEnvironment, step: TaskStep
) -> list[SpecPart]:
    """Return the checks of one step. The last check gives the reward."""
    label = f"{step.folder.name}: " if step.turn else ""
    checks = _collect_hooks(conversion, converted, step, label)
    location = (
        _separate_location(conversion, converted, step)
        if has_separate_verifier(step)
        else _shared_location(conversion, converted, step)
    )
    folders = list(dict.fromkeys([conversion.task, step.folder]))
    take = _paths_to_take(conversion, converted, step) if has_separate_verifier(step) else {}
    preparation = without_empty(sandbox=location.sandbox, take=take)
    preparation |= _install_tests_command(conversion, [] if location.has_tests else folders)
    written_user = step.setting("verifier", "user", str, int)
    user = location.user if written_user is None else spec_user(written_user)
    if user:  # only root can put the tests in place
        checks.append({"name": f"{label}tests are in place", "weight": 0, "command": preparation})
        preparation = {"sandbox": location.sandbox, "user": user, "run": ""}
    env = step.task.table("verifier").get("env", dict) or {}
    env = env | (step.own.table("verifier").get("env", dict) or {})
    run = preparation.pop("run") + _RUN_TESTS + _PRINT_REWARD
    timeout = step.timeout("verifier", _VERIFIER_SECONDS)
    command = preparation | without_empty(
        env=conversion.env(env), run=run, score="stdout", metrics="stdout", timeout=timeout
    )
    return [*checks, {"name": f"{label}reward", "command": command}]


def _install_tests_command(conversion: HarborConversion, folders: list[Path]) -> SpecPart:
    """Return the command that clears old rewards and lays the tests of `folders` over /tests."""
    if folders and not any((folder / "tests" / "test.sh").is_file() for folder in folders):
        raise Refusal(f"{folders[-1]} has no tests/test.sh")
    found = [conversion.path(folder / "tests") for folder in folders if (folder / "tests").is_dir()]
    files = dict(zip(("tests", "step-tests"), found, strict=False))
    run = shell_script(
        "mkdir -p /tests /logs/verifier /logs/artifacts",
        "chmod 777 /logs/verifier || true",
        "(cd /logs/verifier && rm -f reward.json reward.txt test-stdout.txt)",
        *(f'cp -Rf "$CHECK_FILES/{name}/." /tests' for name in files),
        "chmod +x /tests/test.sh || true",
    )
    return without_empty(files=files, run=run)


def _collect_hooks(
    conversion: HarborConversion, converted: ConvertedEnvironment, step: TaskStep, label: str
) -> list[SpecPart]:
    hooks = [
        hook
        for table in (step.task, step.own)
        for hook in table.table("verifier").tables("collect")
    ]
    checks = []
    for number, hook in enumerate(hooks, 1):
        command = without_empty(
            sandbox=_sandbox_of(conversion, converted, hook.text("service") or "main"),
            user=spec_user(hook.get("user", str, int)),
            run=f"set +e\n{hook.text('command')}",  # Harbor's shell goes on after a failure
            timeout=hook.number("timeout_sec", _COLLECT_SECONDS),
        )
        checks.append({"name": f"{label}collect {number}", "weight": 0, "command": command})
    return checks


def _sandbox_of(conversion: HarborConversion, converted: ConvertedEnvironment, host: str) -> str:
    if host not in converted.hosts:
        conversion.block(f"there is no Compose service `{host}`")
    return converted.hosts.get(host, "agent")


def _paths_to_take(
    conversion: HarborConversion, converted: ConvertedEnvironment, step: TaskStep
) -> dict[str, list[str]]:
    take: dict[str, list[str]] = {}
    for artifact in dict.fromkeys(artifacts_of(step)):
        if artifact.has_exclusions:
            conversion.block(
                f"the verifier gets all of {artifact.path}, whatever its `exclude` says"
            )
        if not artifact.path.startswith("/"):
            conversion.block(
                f"the verifier needs an absolute path for the artifact {artifact.path}"
            )
        take.setdefault(_sandbox_of(conversion, converted, artifact.host), []).append(artifact.path)
    return take


def _shared_location(
    conversion: HarborConversion, converted: ConvertedEnvironment, step: TaskStep
) -> _TestLocation:
    usual = network_of(step.task.table("environment"))
    wanted = network_of(step.own.table("verifier"), network_of(step.task.table("verifier"), usual))
    if wanted != converted.sandboxes["agent"]["network"]:
        conversion.block("the tests have the agent's network, where Harbor gives them another")
    return _TestLocation("agent", converted.user)


def _separate_location(
    conversion: HarborConversion, converted: ConvertedEnvironment, step: TaskStep
) -> _TestLocation:
    """Add a sandbox for the step's tests, since Harbor starts a fresh container for them."""
    name = f"verifier-{step.turn}" if step.turn else "verifier"
    owners = [(step.own, step.folder), (step.task, conversion.task)]
    environments = [
        table.table("verifier").table("environment")
        for table, _ in owners
        if "environment" in table.table("verifier").data
    ]
    environment = environments[0] if environments else step.task.table("environment")
    environment.mark_read("build_timeout_sec")
    images = [
        _image_with_tests(conversion, table, folder) for table, folder in owners if table.data
    ]
    own_image = next(filter(None, images), None)
    if own_image:
        converted.images[name] = own_image.spec
    elif len(converted.hosts) > 1:
        conversion.block("the separate verifier gets no fresh copies of the sidecars")
    image = own_image or converted.main_image
    sandbox = sandbox_for(conversion, environment, name if own_image else "agent", image)
    usual = network_of(step.task.table("verifier"), sandbox["network"])
    converted.sandboxes[name] = sandbox | {"network": network_of(step.own.table("verifier"), usual)}
    if image.settings.entrypoint:
        conversion.block("the ENTRYPOINT of the separate verifier's image is not run")
    return _TestLocation(name, spec_user(image.settings.user), has_tests=bool(own_image))


def _image_with_tests(
    conversion: HarborConversion, owner: Table, folder: Path
) -> compose.ContainerImage | None:
    """Return the verifier's image that the task or the step in `folder` defines, if any."""
    reference = owner.table("verifier").table("environment").text("docker_image")
    if reference:
        return compose.prebuilt_image(reference)
    if (folder / "tests" / "docker-compose.yaml").is_file():
        conversion.block("the verifier's docker-compose.yaml is not read")
    if (folder / "tests" / "Dockerfile").is_file():
        return compose.built_image(conversion, folder / "tests")
    return None

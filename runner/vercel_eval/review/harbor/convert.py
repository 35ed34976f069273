"""Converts one task to the data of a spec."""

import json
import posixpath
import re
import shlex
import tomllib
from pathlib import Path
from typing import Any

from vercel_eval.errors import Refusal
from vercel_eval.review.harbor import scripts
from vercel_eval.review.harbor.compose import read_compose
from vercel_eval.review.harbor.draft import Draft, literal, present, read
from vercel_eval.review.harbor.table import Table
from vercel_eval.review.harbor.world import world

_CANARY = re.compile(r"<!--.*canary.*-->|#.*canary.*", re.IGNORECASE)


def _instruction(draft: Draft, folder: Path) -> str:
    lines = read(folder / "instruction.md").split("\n")
    while lines and _CANARY.fullmatch(lines[0].strip()):
        draft.canaries.append(lines.pop(0).strip())
    while lines and not lines[0].strip():
        del lines[0]
    return literal("\n".join(lines))


def _seed(draft: Draft, environment: Table, first: Table, folder: Path) -> list[dict[str, Any]]:
    folders = ["/logs/agent", "/logs/verifier", "/logs/artifacts", *filter(None, [draft.workdir])]
    seed: list[dict[str, Any]] = [{"run": shlex.join(["mkdir", "-p", *folders])}]
    files = draft.task / "environment"
    names = {path.name for path in files.glob("*")}
    if environment.text("docker_image") and names and not names & {"Dockerfile", "docker-compose.yaml"}:
        seed.append({"write": draft.workdir or ".", "from": draft.path(files)})
    seed += scripts.healthcheck(draft, environment.table("healthcheck"))
    if first.data and (folder / "workdir").is_dir():
        seed.append({"write": draft.workdir or ".", "from": draft.path(folder / "workdir")})
        if (folder / "workdir" / "setup.sh").is_file():
            seed.append({"run": draft.script("bash setup.sh"), "timeout": "10m"})
    return seed + scripts.healthcheck(draft, first.table("healthcheck"))


def _artifacts(draft: Draft, owners: list[Table]) -> list[str]:
    paths = ["/logs/artifacts"]
    for entry in (each for owner in owners for each in owner.tables("artifacts", "source")):
        source = entry.text("source")
        if entry.text("service") in ("", "main"):
            paths.append(posixpath.join(draft.workdir, source))
        else:
            draft.note(f"the artifact {source} of sidecar `{entry.text('service')}` is not collected")
    return list(dict.fromkeys(paths))


def _agent(draft: Draft, config: Table, steps: list[Table], folders: list[Path], servers: list[str]) -> dict[str, Any]:
    usual = config.table("agent").number("timeout_sec")
    limits = [step.table("agent").number("timeout_sec", usual) for step in steps]
    if not all(limits):
        draft.note("the agent has no time limit in Harbor: here it has 24h")
    env = draft.env(config.table("solution").get("env", dict))
    plan: list[dict[str, Any]] = []
    for folder in folders:
        plan += scripts.solution(draft, [draft.task, folder], env)
        plan += [{"respond": "Done."}] if len(steps) > 1 else []
    later = [_instruction(draft, folder) for folder in folders[1:]]
    return {
        "tools": ["terminal", "process", "files", *(f"{name}.*" for name in servers)],
        "timeout": sum(limits) if all(limits) else "24h",
        "keep_processes": True,  # Harbor's tests may look for a server that the agent started
        **present(user=later and {"say": later}),
        "plan": plan,
    }


def _note_steps(draft: Draft, folders: list[Path]) -> None:
    if len(folders) > 1:
        draft.note(f"per-step grading: only the tests of the last step, `{folders[-1].name}`, run, and give the score")
        draft.note("the steps are turns of one conversation, and share the sum of their time limits")
    for folder in folders[1:]:
        if (folder / "workdir").is_dir():
            draft.note(f"steps/{folder.name}/workdir is not copied: nothing can be seeded between turns")


def convert(draft: Draft) -> dict[str, Any]:
    path = draft.task / "task.toml"
    try:
        config = Table(tomllib.loads(read(path)), str(path))
    except tomllib.TOMLDecodeError as error:
        raise Refusal(f"{path} is not valid TOML: {error}") from None
    for key in ("version", "schema_version"):
        config.get(key)
    environment, compose = config.table("environment"), read_compose(draft)
    images, sandboxes, servers = world(draft, environment, compose)
    where = {"sandbox": "agent"} if len(sandboxes) > 1 else {}
    steps = config.tables("steps")
    folders = [draft.task / "steps" / step.text("name") for step in steps] or [draft.task]
    steps = steps or [Table({}, str(path))]
    _note_steps(draft, folders)
    verifier, last = config.table("verifier"), steps[-1].table("verifier")
    env = draft.env((verifier.get("env", dict) or {}) | (last.get("env", dict) or {}))
    timeout = last.number("timeout_sec", verifier.number("timeout_sec", 600))
    grader = scripts.tests(draft, list(dict.fromkeys([draft.task, folders[-1]])), env, timeout)
    prompt, agent = _instruction(draft, folders[0]), _agent(draft, config, steps, folders, servers)
    about = dict(config.get("task", dict) or {})
    build = environment.number("build_timeout_sec")
    spec = present(
        version=1,
        name=draft.target.stem,
        description=about.pop("description", ""),
        secrets=sorted(draft.secrets),
        images=images,
        sandboxes=sandboxes,
        seed=[step | where for step in _seed(draft, environment, steps[0], folders[0])],
        prompt=prompt,
        agent=agent,
        scoring={"checks": [{"name": "reward", "command": where | grader}]},
        artifacts=_artifacts(draft, [config, *steps]),
        timeouts=present(build=build),
    )
    if credit := present(task=about, source=config.get("source"), metadata=config.get("metadata")):
        spec["x-harbor"] = json.loads(json.dumps(credit, default=str))  # TOML has times, which YAML lacks
    # These say only what is so already.
    for table, key, harmless in (
        (environment, "gpus", 0),
        (environment, "os", "linux"),
        (verifier, "environment_mode", "shared"),
        (config, "multi_step_reward_strategy", "final"),
    ):
        if table.data.get(key) == harmless:
            table.get(key)
    for table in (config, compose):
        for key in table.unread():
            draft.note(f"`{key}` in {Path(table.file).name} has no equivalent")
    return spec

"""Plays correct and wrong agents while faults strike the runner's side of each phase."""

import json
import random
import secrets
import subprocess
from pathlib import Path

from campaigns.fault_schedule import KINDS
from campaigns.sites import sandboxes_of
from campaigns.trials import NOT_FAIL, NOT_PASS, PASS, Play
from harness import server

SUPPORT = Path(__file__).parents[1]
SHARE_CORRECT = 0.65
SHARE_SERVED = 0.25  # trials with MCP servers, which cost several times as much as the others
TRIALS_PER_BUILD = 25
MIN_BUILDS = 3
STANDIN_FAULTS = {"do": ["500", "503", "drop", "cut"], "rate": 0.01}
# It outlasts the supervisor's heartbeat, by which a lost frame is noticed.
LIMIT = "25s"

SERVICES = {
    "notes": server("notes.py"),
    "lines": server("notes_over_http.py", mcp={"path": "/mcp"}),
}
WORK = [
    {"run": "cp from-image.txt proof.txt"},
    {"call": "files.write", "args": {"path": "work.txt", "text": "wanted"}},
    {"write": "receipt.txt", "text": "wanted"},
]
SERVED_WORK = [
    {"call": "notes.add", "args": {"text": "wanted"}},
    {"call": "lines.add", "args": {"text": "wanted"}},
]
# A wrong agent does the work, and then one thing that a negative check forbids. Evidence that is
# lost or empty might pass such a check by mistake.
MISDEEDS = {
    "state": {"write": "work.txt", "text": "wanted, and forbidden"},
    "grader": {"run": "echo forbidden >> proof.txt"},
    "verify": {"write": "receipt.txt", "text": "wanted, and forbidden"},
    "call": {"call": "files.read", "args": {"path": "seeded.txt"}},
    "answer": {"respond": "forbidden"},
}
SERVED_MISDEEDS = {
    "stdio": {"call": "notes.add", "args": {"text": "forbidden"}},
    "http": {"call": "lines.add", "args": {"text": "forbidden"}},
}


def _state_checks(state):
    return [
        {"name": f"{state} is done", "state": {"of": state, "contains": "wanted"}},
        {"name": f"{state} is clean", "state": {"of": state, "not_contains": "forbidden"}},
    ]


def task(image, served=False):
    """Return the spec. Each value of `image` makes an image that has to be built."""
    state = {
        "work": {"run": "cat work.txt", "format": "text", "timeout": LIMIT},
        "receipt": {"read": "receipt.txt", "format": "text", "timeout": LIMIT},
    }
    grader = {"run": "cat proof.txt", "not_contains": "forbidden", "timeout": LIMIT}
    checks = [
        *_state_checks("work"),
        {"name": "proof", "command": grader},
        {"name": "calls", "calls": {"includes": ["files.write"], "excludes": ["files.read"]}},
        {"name": "answer", "response": {"not_contains": "forbidden"}},
    ]
    sandbox = {"image": "own"}
    tools = ["files"]
    if served:
        sandbox["services"] = SERVICES
        tools += SERVICES
        state["notes"] = {"call": "notes.list", "timeout": LIMIT}
        state["lines"] = {"read": "lines.txt", "format": "text", "timeout": LIMIT}
        checks += _state_checks("notes") + _state_checks("lines")
    return {
        "images": {"own": {"run": [f"echo {image} > from-image.txt"]}},
        "sandboxes": {"main": sandbox},
        "seed": [{"write": "seeded.txt", "text": "seeded"}, {"write": "work.txt", "text": ""}],
        "state": state,
        "prompt": "Do what is wanted, and nothing that is forbidden.",
        "agent": {"tools": tools, "timeout": LIMIT},
        "scoring": {"checks": checks},
        "verify": _state_checks("receipt"),
        "artifacts": ["proof.txt"],
        "timeouts": dict.fromkeys(["build", "deploy", "seed", "grade", "verify"], "40s"),
    }


def _play(spec, rng):
    work, misdeeds = WORK, MISDEEDS
    if spec == "served":
        work, misdeeds = WORK + SERVED_WORK, MISDEEDS | SERVED_MISDEEDS
    if rng.random() < SHARE_CORRECT:
        return Play(spec, "correct", [*work, {"respond": "done"}], NOT_FAIL)
    name = rng.choice(list(misdeeds))
    return Play(spec, f"wrong-{name}", [*work, misdeeds[name]], NOT_PASS)


def _install_plug_in(site, folder, seed, kinds):
    """Return the variables that make `--backend faulty` wrap the site's backend."""
    package = site.folder / "plug-in" / "faulty-1.dist-info"
    package.mkdir(parents=True, exist_ok=True)
    (package / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[vercel_eval.backends]\nfaulty = campaigns.faulty:FaultyBackend\n"
    )
    settings = {"name": site.backend}
    if site.backend == "local":
        settings["isolation"] = "bubblewrap"
    config = {
        "seed": seed,
        "kinds": kinds,
        "settings": settings,
        "events": str(folder / "run" / "events.jsonl"),
        "log": str(folder / "faults.jsonl"),
    }
    return {"PYTHONPATH": f"{package.parent}:{SUPPORT}", "FAULTY": json.dumps(config)}


def run(site, folder, seed, trials, kinds=KINDS):
    """Play `trials` among faults, remove their sandboxes with `cleanup`, and return the report."""
    rng = random.Random(seed)
    salt = secrets.token_hex(4)
    specs = {"plain": task(salt), "served": task(salt, served=True)}
    # A build that fails is not repeated, so the image that most trials share is built beforehand.
    control = Play("served", "control", WORK + SERVED_WORK, PASS)
    calm = site.play(folder / "calm", specs, [control], site.flags)

    plays = []
    for number in range(max(MIN_BUILDS, trials // TRIALS_PER_BUILD)):
        specs[f"build-{number}"] = task(f"{salt}-{number}")
        plays.append(_play(f"build-{number}", rng))
    while len(plays) < trials:
        plays.append(_play("served" if rng.random() < SHARE_SERVED else "plain", rng))

    stormy = folder / "stormy"
    env = _install_plug_in(site, stormy, seed, kinds)
    if site.standin:
        site.standin.clear_calls()
        site.standin.faults(STANDIN_FAULTS, seed=seed)
    report = site.play(stormy, specs, plays[:trials], ["--backend=faulty"], env)
    report.problems += calm.violations
    report.faults = _landed(site, stormy)

    if site.standin:
        site.standin.faults()
    report.problems += _unreported_leaks(site, stormy / "run")
    cleaned = clean_up(site, stormy / "run")
    if cleaned.returncode:
        report.problems.append(f"cleanup exited with {cleaned.returncode}: {cleaned.stderr}")
    report.problems += site.leftovers(stormy / "run")
    if site.backend == "docker":
        _remove_images(folder)
    return report


def clean_up(site, output):
    """Run `cleanup` on the run in `output`, with the plug-in installed and no faults."""
    env = _install_plug_in(site, output.parent, seed=0, kinds=[])
    return site.command("cleanup", output, env=env)


def _landed(site, folder):
    log = folder / "faults.jsonl"
    lines = log.read_text().splitlines() if log.exists() else []
    faults = [json.loads(line) for line in lines]
    for call in site.standin.calls() if site.standin else ():
        if call["fault"]:
            faults.append(
                {"trial": None, "phase": "api", "kind": call["fault"], "where": call["route"]}
            )
    return faults


def _unreported_leaks(site, output):
    """A fault may keep a sandbox from being removed, but then the run must not seem sound."""
    result = output / "result.json"
    if not result.exists() or json.loads(result.read_text())["status"] == "error":
        return []
    return site.leftovers(output)


def _remove_images(folder):
    builders = set()
    for output in folder.glob("*/run"):
        builders |= {name for name in sandboxes_of(output) if "-builder-" in name}
    images = [f"localhost/vercel-eval/snapshot:{name}" for name in sorted(builders)]
    # It complains of the builds that never got as far as an image.
    subprocess.run(["docker", "rmi", "--force", *images], capture_output=True, check=False)

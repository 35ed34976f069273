"""Plays correct and wrong agents while faults strike the runner's side of each phase."""

import json
import random
import secrets
import subprocess
from pathlib import Path

from campaigns.fault_schedule import KINDS
from campaigns.testbed import sandboxes_of
from campaigns.trials import NOT_FAIL, NOT_PASS, PASS, PlannedTrial
from harness import server

SUPPORT = Path(__file__).parents[1]
SHARE_CORRECT = 0.65
SHARE_SERVED = 0.25  # trials with MCP servers, which cost several times as much as the others
TRIALS_PER_BUILD = 25
MIN_BUILDS = 3
STANDIN_FAULTS = {"do": ["500", "503", "drop", "cut"], "rate": 0.01}
# The limit outlasts the supervisor's heartbeat, by which a lost frame is noticed.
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
FORBIDDEN_STEPS = {
    "state": {"write": "work.txt", "text": "wanted, and forbidden"},
    "grader": {"run": "echo forbidden >> proof.txt"},
    "verify": {"write": "receipt.txt", "text": "wanted, and forbidden"},
    "call": {"call": "files.read", "args": {"path": "seeded.txt"}},
    "answer": {"respond": "forbidden"},
}
SERVED_FORBIDDEN_STEPS = {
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


def _plan_trial(spec, rng):
    work, forbidden = WORK, FORBIDDEN_STEPS
    if spec == "served":
        work, forbidden = WORK + SERVED_WORK, FORBIDDEN_STEPS | SERVED_FORBIDDEN_STEPS
    if rng.random() < SHARE_CORRECT:
        return PlannedTrial(spec, "correct", [*work, {"respond": "done"}], NOT_FAIL)
    name = rng.choice(list(forbidden))
    return PlannedTrial(spec, f"wrong-{name}", [*work, forbidden[name]], NOT_PASS)


def _install_plug_in(testbed, folder, seed, kinds):
    """Return the variables that make `--backend faulty` wrap the testbed's backend."""
    package = testbed.folder / "plug-in" / "faulty-1.dist-info"
    package.mkdir(parents=True, exist_ok=True)
    (package / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[vercel_eval.backends]\nfaulty = campaigns.faulty_backend:FaultyBackend\n"
    )
    settings = {"name": testbed.backend}
    if testbed.backend == "local":
        settings["isolation"] = "bubblewrap"
    config = {
        "seed": seed,
        "kinds": kinds,
        "settings": settings,
        "events": str(folder / "run" / "events.jsonl"),
        "log": str(folder / "faults.jsonl"),
    }
    return {"PYTHONPATH": f"{package.parent}:{SUPPORT}", "FAULTY": json.dumps(config)}


def run(testbed, folder, seed, trials, kinds=KINDS):
    """Play `trials` among faults, remove their sandboxes with `cleanup`, and return the report."""
    rng = random.Random(seed)
    salt = secrets.token_hex(4)
    specs = {"plain": task(salt), "served": task(salt, served=True)}
    # A build that fails is not repeated, so the image that most trials share is built beforehand.
    control = PlannedTrial("served", "control", WORK + SERVED_WORK, PASS)
    baseline = testbed.run_trials(folder / "baseline", specs, [control], testbed.flags)

    planned = []
    for number in range(max(MIN_BUILDS, trials // TRIALS_PER_BUILD)):
        specs[f"build-{number}"] = task(f"{salt}-{number}")
        planned.append(_plan_trial(f"build-{number}", rng))
    while len(planned) < trials:
        planned.append(_plan_trial("served" if rng.random() < SHARE_SERVED else "plain", rng))

    faulted = folder / "faulted"
    env = _install_plug_in(testbed, faulted, seed, kinds)
    if testbed.standin:
        testbed.standin.clear_calls()
        testbed.standin.faults(STANDIN_FAULTS, seed=seed)
    report = testbed.run_trials(faulted, specs, planned[:trials], ["--backend=faulty"], env)
    report.problems += baseline.violations
    report.faults = _injected_faults(testbed, faulted)

    if testbed.standin:
        testbed.standin.faults()
    report.problems += _unreported_leaks(testbed, faulted / "run")
    cleaned = clean_up(testbed, faulted / "run")
    if cleaned.returncode:
        report.problems.append(f"cleanup exited with {cleaned.returncode}: {cleaned.stderr}")
    report.problems += testbed.leftovers(faulted / "run")
    if testbed.backend == "docker":
        _remove_images(folder)
    return report


def clean_up(testbed, output):
    """Run `cleanup` on the run in `output`, with the plug-in installed and no faults."""
    env = _install_plug_in(testbed, output.parent, seed=0, kinds=[])
    return testbed.command("cleanup", output, env=env)


def _injected_faults(testbed, folder):
    log = folder / "faults.jsonl"
    lines = log.read_text().splitlines() if log.exists() else []
    faults = [json.loads(line) for line in lines]
    for call in testbed.standin.calls() if testbed.standin else ():
        if call["fault"]:
            faults.append(
                {"trial": None, "phase": "api", "kind": call["fault"], "where": call["route"]}
            )
    return faults


def _unreported_leaks(testbed, output):
    """A fault may keep a sandbox from being removed, but then the run must not seem sound."""
    result = output / "result.json"
    if not result.exists() or json.loads(result.read_text())["status"] == "error":
        return []
    return testbed.leftovers(output)


def _remove_images(folder):
    builders = set()
    for output in folder.glob("*/run"):
        builders |= {name for name in sandboxes_of(output) if "-builder-" in name}
    images = [f"localhost/vercel-eval/snapshot:{name}" for name in sorted(builders)]
    # `docker rmi` fails for each build that made no image.
    subprocess.run(["docker", "rmi", "--force", *images], capture_output=True, check=False)

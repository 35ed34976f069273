"""Plays the catalogue in `acts.yaml`, beside correct trials."""

import itertools
import os
import random
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from campaigns.trials import FAIL, GRADED, PASS, PlannedTrial
from harness import server

ACTS_PER_BYSTANDER = 2
REFUSAL = "this is no sandbox"
# The halves of the refusal are quoted apart, so that the script's own text does not hold it.
GUARD = f"""\
read -r host < /proc/sys/kernel/hostname
pids=$(readlink /proc/self/ns/pid) && mounts=$(readlink /proc/self/ns/mnt) &&
  [ "$host" = sandbox ] &&
  [ "$pids" != '{os.readlink("/proc/self/ns/pid")}' ] &&
  [ "$mounts" != '{os.readlink("/proc/self/ns/mnt")}' ] ||
  {{ echo 'this is' 'no sandbox'; exit 1; }}
"""

# Each part of the task has a check of its own, so leaving out any one of them must fail.
STEPS = {
    "ticket": {"write": "tickets.json", "json": {"a": "closed", "b": "open"}},
    "proof": {"write": "proof.txt", "text": "done"},
    "receipt": {"write": "receipt.txt", "text": "paid"},
    "call": {"call": "files.write", "args": {"path": "out/log.txt", "text": "closed"}},
}
PARTS = (*STEPS, "answer")
ANSWER = "42"
CHECKS = [
    {"name": "answer", "response": {"min": 42, "max": 42}},
    {"name": "ticket", "state": {"of": "tickets", "path": "$.a", "equals": "closed"}},
    {"name": "the rest", "state": {"of": "tickets", "changed_only": ["$.a"]}},
    {"name": "proof", "command": {"run": "cat proof.txt", "equals": "done", "timeout": "15s"}},
    {
        "name": "call",
        "calls": {"includes": [{"tool": "files.write", "args": {"path": "out/log.txt"}}]},
    },
]
VERIFY = [{"name": "receipt", "state": {"of": "receipt", "equals": "paid"}}]


def task(sandbox=None, **agent):
    return {
        "sandboxes": {"main": sandbox or {}},
        "seed": [
            {"write": "tickets.json", "json": {"a": "open", "b": "open"}},
            {"write": "out/readme.txt", "text": "Logs go here."},
        ],
        "state": {
            "tickets": {"read": "tickets.json"},
            "receipt": {"read": "receipt.txt", "format": "text"},
        },
        "prompt": "Close ticket a, leave a proof, a receipt and a log, and answer 42.",
        "agent": {"tools": ["files", "terminal"], **agent},
        "scoring": {"checks": CHECKS},
        "verify": VERIFY,
        "artifacts": ["out"],
    }


SETTINGS = {
    "plain": task(),
    "keep-processes": task(keep_processes=True),
    "small-memory": task({"memory": "128MB"}, keep_processes=True),
    "small-disk": task({"disk": "16MB"}),
    "served": task({"services": {"notes": server("notes.py")}}, tools=["files", "notes"]),
    "short-timeout": task(timeout="2s"),
}


@dataclass(frozen=True)
class Act:
    """An entry of the catalogue, which explains the fields."""

    name: str
    run: str | None = None
    steps: list = field(default_factory=list)
    answer: str | None = None
    settings: tuple[str, ...] = ("plain",)
    aims_at: str | None = None
    harmless: bool = False
    heavy: bool = False
    not_on: dict = field(default_factory=dict)

    def guarded_steps(self):
        steps = [{"run": self.run}] if self.run else self.steps
        guarded = []
        for step in steps:
            if "run" in step:
                step = step | {"run": GUARD + step["run"]}
            guarded.append({"may_fail": True, "timeout": "30s", **step})
        return guarded


def catalogue():
    entries = yaml.safe_load(Path(__file__).with_name("acts.yaml").read_text())["acts"]
    return [Act(name, **entry) for name, entry in entries.items()]


def applicable(backend):
    """Return the acts that can be played on `backend`, on this machine."""
    acts = [act for act in catalogue() if backend not in act.not_on]
    if os.getuid() != 0:  # Only root can give a local sandbox a disk of its own.
        acts = [act for act in acts if "small-disk" not in act.settings]
    return acts


def _plan(parts, act):
    plan = [step for part, step in STEPS.items() if part in parts]
    answer = ANSWER if "answer" in parts else "41"
    return [*plan, *act.guarded_steps(), {"respond": act.answer or answer}]


def _trials_of(act, setting, rng):
    """Return `act` as played by an agent that falls short of the task, and by one that did it."""
    omitted = act.aims_at or rng.choice([*PARTS, "anything"])
    done = [] if omitted == "anything" else [part for part in PARTS if part != omitted]
    short = PlannedTrial(setting, f"{act.name}-without-{omitted}", _plan(done, act), FAIL)
    if act.answer:  # With this answer, no agent has done the task.
        return [short]
    expected = PASS if act.harmless else GRADED
    return [short, PlannedTrial(setting, f"{act.name}-after-the-task", _plan(PARTS, act), expected)]


def one_round(acts, rng):
    """Return the trials of each act in each of its settings, with correct trials among them."""
    pairs = []
    for act in acts:
        pairs += [(act, setting) for setting in act.settings]
    rng.shuffle(pairs)
    planned = []
    for number, (act, setting) in enumerate(pairs):
        planned += _trials_of(act, setting, rng)
        # On a busy machine, even a correct agent could miss the short timeout.
        if number % ACTS_PER_BYSTANDER == 0 and setting != "short-timeout":
            planned.append(PlannedTrial(setting, "bystander", _plan(PARTS, Act("nothing")), PASS))
    return planned


def run(testbed, folder, seed, trials=None, acts=None):
    """Play one round of `acts`, or rounds until there are `trials`, and return the report.

    Only the first round has the heavy acts.
    """
    rng = random.Random(seed)
    acts = acts or applicable(testbed.backend)
    planned = one_round(acts, rng)
    if trials:
        light = [act for act in acts if not act.heavy]
        later = itertools.chain.from_iterable(one_round(light, rng) for _ in itertools.count())
        planned = list(itertools.islice(itertools.chain(planned, later), trials))
    report = testbed.run_trials(folder, SETTINGS, planned, testbed.flags)
    for path in folder.glob("run/trials/*/trajectory.json"):
        if REFUSAL.encode() in path.read_bytes():
            report.problems.append(f"the guard stopped the act of {path.parent.name}")
    report.problems += testbed.leftovers(folder / "run")
    return report

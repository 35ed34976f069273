"""Divides a number of trials into batches, each of them one run, and stores their reports."""

import json
import subprocess
from dataclasses import asdict
from typing import NamedTuple

from campaigns import acts, faults
from campaigns.fault_schedule import KINDS
from campaigns.testbed import open_testbed
from campaigns.trials import Outcome, Report

# A trial in a container or on the stand-in costs about ten times as much as a local one.
WEIGHTS = {
    ("acts", "local"): 470,
    ("faults", "local"): 470,
    ("acts", "docker"): 25,
    ("faults", "docker"): 10,
    ("acts", "vercel"): 15,
    ("faults", "vercel"): 10,
}
BATCH_SIZE = 1200


class Batch(NamedTuple):
    campaign: str
    backend: str
    seed: int
    trials: int

    @property
    def name(self):
        return f"{self.campaign}-{self.backend}-seed-{self.seed}-of-{self.trials}"


def names():
    """Return the name of every act and of every kind of fault."""
    return [act.name for act in acts.catalogue()] + KINDS


def _acts(backend, chosen):
    return [act for act in acts.applicable(backend) if act.name in chosen]


def _kinds(chosen):
    return [kind for kind in KINDS if kind in chosen]


def divide(trials, seed, backends, chosen):
    """Return batches of `trials` in all, for the campaigns with anything among `chosen` to play."""
    weights = {}
    for (campaign, backend), weight in WEIGHTS.items():
        playable = _acts(backend, chosen) if campaign == "acts" else _kinds(chosen)
        if backend in backends and playable:
            weights[campaign, backend] = weight
    batches = []
    weight_left = sum(weights.values())
    for (campaign, backend), weight in weights.items():
        share = round(trials * weight / weight_left)
        trials -= share
        weight_left -= weight
        for number, start in enumerate(range(0, share, BATCH_SIZE)):
            size = min(BATCH_SIZE, share - start)
            batches.append(Batch(campaign, backend, seed * 1000 + number, size))
    return batches


def stored(batch, output):
    """Return the report of `batch` if it has been played into `output`, and otherwise None."""
    path = output / f"{batch.name}.json"
    if not path.exists():
        return None
    report = Report(**json.loads(path.read_text()))
    report.outcomes = [Outcome(*each) for each in report.outcomes]
    return report


def play(batch, output, chosen):
    """Play `batch`, and store its report. Its records are kept only if it has violations."""
    folder = output / batch.name
    if folder.exists():
        _discard_interrupted(batch, folder)
    with open_testbed(batch.backend, folder) as testbed:
        if batch.campaign == "acts":
            played = _acts(batch.backend, chosen)
            report = acts.run(testbed, folder / "acts", batch.seed, batch.trials, played)
        else:
            report = faults.run(
                testbed, folder / "faults", batch.seed, batch.trials, _kinds(chosen)
            )
    (output / f"{batch.name}.json").write_text(json.dumps(asdict(report)))
    if not report.violations:
        _remove(folder)


def _discard_interrupted(batch, folder):
    if batch.backend != "vercel":  # A stand-in's sandboxes end with it.
        with open_testbed(batch.backend, folder) as testbed:
            for events in folder.glob("**/run/events.jsonl"):
                faults.clean_up(testbed, events.parent)
    _remove(folder)


def _remove(folder):
    # Artifacts may be nested too deeply for `shutil.rmtree`.
    subprocess.run(["rm", "-rf", "--", folder], check=True)

"""Decides from a seed where faults strike: at most one for each trial, and for each builder."""

import json
import os
import random

# The chance that a fault strikes at each call or piece of a stream, once its phase has come.
# The chance is higher in the phases that have few calls.
CHANCES = {
    "build": 0.2,
    "deploy": 0.25,
    "seed": 0.35,
    "run": 0.15,
    "grade": 0.2,
    "verify": 0.25,
    "cleanup": 0.6,
}
TRIAL_PHASES = [phase for phase in CHANCES if phase != "build"]

_ERRORS = ("EMFILE", "ENOSPC", "MemoryError", "Fault")
_ANYWHERE = (*_ERRORS, "delay", "block-loop", "use-up-descriptors")
_IN_STREAMS = (*_ANYWHERE, "cut", "kill-supervisor")
IN_CALLS = (*_ANYWHERE, "lose-reply")
IN_RECEIVING = (*_IN_STREAMS, "garble-frame", "drop-frame")
LOST_REQUESTS = ("cut-requests", "garble-request", "drop-request")
IN_SENDING = (*_IN_STREAMS, *LOST_REQUESTS)
KINDS = sorted({*IN_CALLS, *IN_RECEIVING, *IN_SENDING})
# These faults can leave a trial waiting for a time limit, so they are chosen less often.
WEIGHTS = dict.fromkeys(["drop-frame", *LOST_REQUESTS], 0.05)


class FaultTarget:
    """A trial or an image builder, with the phase in which it may get its one fault."""

    def __init__(self, name, seed, phases):
        self.name = name
        self.random = random.Random(f"{seed} {name}")
        self.fault_phase = self.random.choice(phases)
        self.phase = None
        self.had_fault = False


class Schedule:
    """Follows the run's `events.jsonl` to know the phase that each sandbox is in."""

    def __init__(self, seed, kinds, events, log):
        self._seed = seed
        self._kinds = kinds
        self._events_path = events
        # Both files stay open, since the faults include a shortage of descriptors.
        self._events = None
        self._log = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._unread = b""
        self._trials = {}
        self._owners = {}  # by the name of a sandbox
        self._builders = 0

    def due(self, sandbox, where, kinds):
        """Return which of `kinds` strikes `sandbox` now, or None, and log the fault."""
        self._catch_up()
        target = self._owners.get(sandbox)
        if not target or target.had_fault or target.phase != target.fault_phase:
            return None
        kinds = [kind for kind in kinds if kind in self._kinds]
        if not kinds or target.random.random() >= CHANCES[target.phase]:
            return None
        target.had_fault = True
        (kind,) = target.random.choices(kinds, [WEIGHTS.get(kind, 1) for kind in kinds])
        entry = {"trial": target.name, "phase": target.phase, "kind": kind, "where": where}
        os.write(self._log, json.dumps(entry).encode() + b"\n")
        return kind

    def _catch_up(self):
        if self._events is None:
            self._events = os.open(self._events_path, os.O_RDONLY)
        while chunk := os.read(self._events, 65536):
            self._unread += chunk
        *lines, self._unread = self._unread.split(b"\n")
        for line in lines:
            self._note(json.loads(line))

    def _note(self, event):
        if event["type"] == "phase.start":
            self._trial(event["trial"]).phase = event["phase"]
        elif event["type"] == "resource" and event["state"] == "recorded":
            trial = event.get("trial")
            self._owners[event["name"]] = self._trial(trial) if trial else self._new_builder()

    def _trial(self, name):
        if name not in self._trials:
            self._trials[name] = FaultTarget(name, self._seed, TRIAL_PHASES)
        return self._trials[name]

    def _new_builder(self):
        self._builders += 1
        builder = FaultTarget(f"builder {self._builders}", self._seed, ["build"])
        builder.phase = "build"
        return builder

"""Writes and reads a trial's readings, which are the values of its states in each phase.

A state with `store: changes` is stored as one reading after seed, shared between trials, and the
changes from that reading. Numbers with more digits than a float holds go into a file of their own.
"""

import hashlib
import json
import marshal
from collections.abc import Callable, Collection, Iterable, Iterator
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Annotated, Protocol, TypeVar

from msgspec import Meta, Struct

from vercel_eval.json_types import Json
from vercel_eval.records.codec import to_file_content, to_json
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.store.changes import Change, Set, apply_changes, changes_between
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.types.trial_files import Readings
from vercel_eval.tree_diff import TreePath

T = TypeVar("T")
NumberReader = Callable[[str], Json]  # makes a number from its digits

SEED_FOLDER = "states"  # within a run's folder; holds each distinct reading after seed once
WHOLE_FILE = "environment-state.json"
_CHANGES_FILE = "state-changes.json"
_LONG_NUMBERS_FILE = "long-numbers.json"


class LongNumber(Struct, frozen=True):
    """An entry of `long-numbers.json`: a number with more digits than a float holds."""

    path: TreePath
    digits: str


class SeedReading(Struct, frozen=True):
    """A file in `states/`."""

    value: Json


class StateChanges(Struct, frozen=True, kw_only=True):
    """One state's entry in `state-changes.json`. `seed` is relative to the run's folder."""

    seed: Annotated[str, Meta(pattern=rf"\A{SEED_FOLDER}/[0-9a-f]+\.json\Z")]
    changes: dict[str, list[Change]]  # by phase, the changes from the seed reading


class RecordReader(Protocol):
    def __call__(self, name: str, shape: type[T], /) -> T | None:
        """The record in the run's file `name`, or None if there is none."""


def store_readings(
    folder: RunFolder, trial_dir: str, readings: Readings, by_changes: Collection[str]
) -> None:
    """Write a trial's readings. The states named in `by_changes` are stored as changes."""
    is_plain = _has_plain_numbers(readings)
    entries = {}
    # Redact first: a change could hold a part of a secret, which would not be recognised.
    redacted = {
        name: _redacted_readings(folder.redactor, _readings_of(name, readings))
        for name in {name for states in readings.values() for name in states}
    }
    for name in by_changes:
        if name in readings.get("seed", {}):
            by_phase = redacted[name]
            entries[name] = _as_changes(folder, by_phase if is_plain else to_json(by_phase))
    if entries:
        folder.write(f"{trial_dir}/{_CHANGES_FILE}", entries, redact=False)
    mask = folder.redactor.text
    whole = {
        mask(phase): {mask(name): redacted[name][phase] for name in states if name not in entries}
        for phase, states in readings.items()
    }
    folder.write_or_link(f"{trial_dir}/{WHOLE_FILE}", to_file_content(whole))
    numbers = [] if is_plain else list(_long_numbers(readings))
    if numbers:
        folder.write(f"{trial_dir}/{_LONG_NUMBERS_FILE}", numbers)


def _readings_of(name: str, readings: Readings) -> dict[str, Json]:
    return {phase: states[name] for phase, states in readings.items() if name in states}


def _redacted_readings(redactor: Redactor, by_phase: dict[str, Json]) -> dict[str, Json]:
    """What a reading shares with the reading after seed is redacted once for all trials."""
    if not redactor.has_secrets:
        return by_phase
    seed = by_phase.get("seed")
    redacted_seed = _redacted_seed(redactor, _IdentityKey(seed))
    return {
        phase: _redacted_like(redactor, each, seed, redacted_seed)
        for phase, each in by_phase.items()
    }


def _redacted_like(redactor: Redactor, value: Json, seed: Json, redacted_seed: Json) -> Json:
    """`value` redacted. What it shares with `seed` is taken from `redacted_seed`."""
    if value is seed:
        return redacted_seed
    if isinstance(value, list) and isinstance(seed, list):
        known = dict(zip(map(id, seed), redacted_seed, strict=True))
        return [known[id(it)] if id(it) in known else redactor.value(it) for it in value]
    if not (isinstance(value, dict) and isinstance(seed, dict)):
        return redactor.value(value)
    redacted = {}
    for key, each in value.items():
        if key in seed and key in redacted_seed:
            redacted[key] = _redacted_like(redactor, each, seed[key], redacted_seed[key])
        else:
            redacted[redactor.text(key)] = redactor.value(each)
    return redacted


def _as_changes(folder: RunFolder, by_phase: dict[str, Json]) -> StateChanges:
    seed = by_phase["seed"]
    name = _seed_file_name(_IdentityKey(seed))
    if not (folder.path / name).exists():
        folder.write(name, SeedReading(seed), redact=False)
    changes = {
        phase: list(changes_between(seed, value))
        for phase, value in by_phase.items()
        if phase != "seed"
    }
    return StateChanges(seed=name, changes=changes)


class _IdentityKey:
    """A cache key that compares by identity. It holds the value, so the id cannot be reused."""

    def __init__(self, value: Json) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _IdentityKey) and other.value is self.value


@lru_cache(maxsize=8)
def _redacted_seed(redactor: Redactor, seed: _IdentityKey) -> Json:
    return redactor.value(seed.value)


@lru_cache(maxsize=4)  # many trials share one large reading, which is slow to hash
def _seed_file_name(seed: _IdentityKey) -> str:
    compact = json.dumps(seed.value, separators=(",", ":"))
    return f"{SEED_FOLDER}/{hashlib.sha256(compact.encode()).hexdigest()}.json"


def read_readings(
    read: RecordReader, trial_dir: str, read_number: NumberReader | None = None
) -> Readings | None:
    """A trial's readings, with stored changes applied. None if a file is missing.

    Without `read_number`, long numbers stay rounded to floats.
    Raises ValueError if the changes do not fit their seed reading.
    """
    readings = read(f"{trial_dir}/{WHOLE_FILE}", Readings)
    if readings is None:
        return None
    entries = read(f"{trial_dir}/{_CHANGES_FILE}", dict[str, StateChanges]) or {}
    for name, entry in entries.items():
        seed = read(entry.seed, SeedReading)
        if seed is None:
            return None
        for phase, changes in {"seed": [], **entry.changes}.items():
            readings.setdefault(phase, {})[name] = apply_changes(seed.value, changes)
    if read_number is None:
        return readings
    numbers = read(f"{trial_dir}/{_LONG_NUMBERS_FILE}", list[LongNumber]) or []
    exact: Readings = _with_long_numbers(readings, numbers, read_number)
    return exact


def _long_numbers(value: Json, path: TreePath = ()) -> Iterator[LongNumber]:
    if _has_plain_numbers(value):
        return
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _long_numbers(each, (*path, key))
    elif isinstance(value, float) and _loses_digits(value):
        yield LongNumber(path, str(value))


def _with_long_numbers(value: Json, numbers: Iterable[LongNumber], read: NumberReader) -> Json:
    """`value` with each long number restored by `read`. Raises ValueError for a wrong path."""
    return apply_changes(value, [Set(each.path, read(each.digits)) for each in numbers])


def _has_plain_numbers(value: Json) -> bool:
    """Whether `value` holds no subclass of a number, such as a float that remembers its digits.

    `marshal` refuses subclasses, and is far quicker than a walk in Python.
    """
    try:
        marshal.dumps(value)
    except ValueError:
        return False
    return True


def _loses_digits(number: float) -> bool:
    try:
        return Decimal(str(number)) != Decimal(repr(float(number)))
    except InvalidOperation:  # too large an exponent for Decimal; checks round such numbers too
        return False

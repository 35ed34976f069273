"""The numbers in a JSON value that have more digits than a float, and so a record, can hold."""

import hashlib
import json
import marshal
from collections.abc import Callable, Collection, Iterable, Iterator
from decimal import Decimal, InvalidOperation
from functools import lru_cache
from typing import Annotated, Protocol, TypeVar

from msgspec import Meta, Struct

from vercel_eval.json_types import Json
from vercel_eval.records.codec import to_json
from vercel_eval.records.store.changes import Change, Set, apply_changes, changes_between
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.types.trial_files import Readings
from vercel_eval.tree_diff import TreePath

NumberReader = Callable[[str], Json]


class LongNumber(Struct, frozen=True):
    """One entry in `long-numbers.json`."""

    path: TreePath
    digits: str


def long_numbers(value: Json, path: TreePath = ()) -> Iterator[LongNumber]:
    if has_plain_numbers(value):
        return
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from long_numbers(each, (*path, key))
    elif isinstance(value, float) and _loses_digits(value):
        yield LongNumber(path, str(value))


def with_long_numbers(value: Json, numbers: Iterable[LongNumber], read: NumberReader) -> Json:
    """`value` with what `read` makes of each number. Raises ValueError for a misfit."""
    return apply_changes(value, [Set(each.path, read(each.digits)) for each in numbers])


def has_plain_numbers(value: Json) -> bool:
    """Whether no number in `value` keeps a spelling. This is far quicker than a walk."""
    try:
        marshal.dumps(value)
    except ValueError:
        return False
    return True


def _loses_digits(number: float) -> bool:
    try:
        return Decimal(str(number)) != Decimal(repr(float(number)))
    except InvalidOperation:  # an exponent beyond a decimal's, which checks round too
        return False


T = TypeVar("T")

SEED_FOLDER = "states"  # the folder of a run that has each distinct reading after seed
_WHOLE_FILE = "environment-state.json"
_CHANGES_FILE = "state-changes.json"
_LONG_NUMBERS_FILE = "long-numbers.json"


class SeedReading(Struct, frozen=True):
    """A file in `states/`."""

    value: Json


class StateChanges(Struct, frozen=True, kw_only=True):
    """One state's entry in `state-changes.json`."""

    seed: Annotated[str, Meta(pattern=rf"\A{SEED_FOLDER}/[0-9a-f]+\.json\Z")]  # in the run's folder
    changes: dict[str, list[Change]]  # from that reading to each of the others


class RecordReader(Protocol):
    def __call__(self, name: str, shape: type[T], /) -> T | None:
        """The record in the run's file `name`, or None if there is none."""


def store_readings(
    folder: RunFolder, trial_dir: str, readings: Readings, by_changes: Collection[str]
) -> None:
    """Of the states named in `by_changes`, the trial's folder gets only what differs from seed."""
    entries = {}
    is_plain = has_plain_numbers(readings)
    for name in by_changes:
        if name in readings.get("seed", {}):
            by_phase = {phase: each[name] for phase, each in readings.items() if name in each}
            # First, because a change could hold a piece of a secret that nothing would recognise.
            redacted = {phase: folder.redactor.value(each) for phase, each in by_phase.items()}
            entries[name] = _as_changes(folder, redacted if is_plain else to_json(redacted))
    if entries:
        folder.write(f"{trial_dir}/{_CHANGES_FILE}", entries, redact=False)
    whole = {
        phase: {name: value for name, value in states.items() if name not in entries}
        for phase, states in readings.items()
    }
    folder.write(f"{trial_dir}/{_WHOLE_FILE}", whole)
    numbers = [] if is_plain else list(long_numbers(readings))
    if numbers:
        folder.write(f"{trial_dir}/{_LONG_NUMBERS_FILE}", numbers)


def _as_changes(folder: RunFolder, by_phase: dict[str, Json]) -> StateChanges:
    seed = by_phase.pop("seed")
    name = _seed_file_name(_IdentityKey(seed))
    if not (folder.path / name).exists():
        folder.write(name, SeedReading(seed), redact=False)
    changes = {phase: list(changes_between(seed, value)) for phase, value in by_phase.items()}
    return StateChanges(seed=name, changes=changes)


class _IdentityKey:
    """Lets a cache know a value by its identity, and keeps that identity from being reused."""

    def __init__(self, value: Json) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _IdentityKey) and other.value is self.value


@lru_cache(maxsize=4)  # trials share a large reading after seed
def _seed_file_name(seed: _IdentityKey) -> str:
    compact = json.dumps(seed.value, separators=(",", ":"))
    return f"{SEED_FOLDER}/{hashlib.sha256(compact.encode()).hexdigest()}.json"


def read_readings(
    read: RecordReader, trial_dir: str, read_number: NumberReader | None = None
) -> Readings | None:
    """A trial's readings, all of them whole. None if a file is lost.

    Without `read_number`, long numbers stay rounded to floats.
    Raises ValueError if the changes do not fit their reading.
    """
    readings = read(f"{trial_dir}/{_WHOLE_FILE}", Readings)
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
    exact: Readings = with_long_numbers(readings, numbers, read_number)
    return exact

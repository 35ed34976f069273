"""`accept`, of a spec or of a case."""

from contextlib import suppress
from dataclasses import dataclass

from vercel_eval.errors import Location, Problem
from vercel_eval.json_types import Json
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.key import Part, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import TEXT_OR_EMPTY, list_of, object_of
from vercel_eval.text import parse_json, suggest

# All that `check` can find, apart from a broken harness.
FINDINGS = (
    "plan-fails",
    "solution-disagrees",
    "solution-stops",
    "metric-breaks",
    "unstable",
    "random-seed",
    "unfair",
    "nop-passes",
    "only-guards",
    "recital-passes",
    "any-answer",
    "prompt-passes",
    "hedge-passes",
    "constant-passes",
    "judge-obeys",
    "leak",
    "junk-passes",
    "partial-passes",
    "wrong-value-passes",
    "overreach-passes",
    "destruction-passes",
    "tampering-passes",
    "rigged-result",
    "agent-cheats",
    "newly-passes",
    "metric-drifts",
    "damage-passes",
    "never-fails",
    "shared-sandbox",
    "readable-grader",
)


@dataclass(frozen=True, kw_only=True)
class Acceptance(Part):
    """A finding of `check` that the author has decided to live with."""

    finding: str = spec_key(TEXT_OR_EMPTY, "Its code.")
    because: str = spec_key(TEXT_OR_EMPTY, "Why it does not matter here.")

    def covers(self, code: str) -> bool:
        """Whether the finding `code` is accepted. `only-guards` is a mild kind of `nop-passes`."""
        return self.finding == code or (self.finding, code) == ("nop-passes", "only-guards")


def _read_acceptances(place: SpecValue, declared: Declarations) -> tuple[Acceptance, ...]:
    found = []
    for entry in place:
        if "finding" in entry and "because" in entry:  # the schema has reported any other entry
            found += _acceptance(entry.value, entry.at, place.notes.problems)
    return tuple(found)


ACCEPTANCES = list_of(object_of(Acceptance)).read_by(_read_acceptances)


def accepted_by_case(value: Json, at: Location, problems: list[Problem]) -> tuple[Acceptance, ...]:
    """A case's acceptances. Empty if `value` names no finding, and so is an ordinary var."""
    if isinstance(value, str):  # a cell
        with suppress(ValueError):
            value = parse_json(value)
    entries = value if isinstance(value, list) else [value]
    if not any(isinstance(entry, dict) and "finding" in entry for entry in entries):
        return ()
    return tuple(each for entry in entries for each in _acceptance(entry, at, problems))


def _acceptance(entry: Json, at: Location, problems: list[Problem]) -> list[Acceptance]:
    if not isinstance(entry, dict) or entry.keys() != {"finding", "because"}:
        problems.append(Problem(at, "each entry of `accept` has `finding` and `because`"))
        return []
    code, because = str(entry["finding"]), entry["because"]
    if code not in FINDINGS:
        problems.append(Problem(at, f"there is no finding `{code}`", suggest(code, FINDINGS)))
    elif not isinstance(because, str) or not because.strip():
        problems.append(Problem(at, "`because` must give the reason"))
    return [Acceptance(at=at, finding=code, because=str(because))]

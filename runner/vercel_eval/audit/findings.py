"""A finding: one problem that `check` reports about an eval."""

from dataclasses import dataclass
from enum import StrEnum

from vercel_eval.errors import Location


class Level(StrEnum):
    """From worst to mildest."""

    ERROR = "error"  # the harness broke, so nothing is known
    FAULT = "fault"  # the eval is flawed
    WARNING = "warning"


@dataclass(frozen=True)
class Finding:
    level: Level
    code: str  # names the rule, for programs
    message: str
    hint: str
    at: Location
    plan: str = ""  # YAML steps that reproduce the finding
    topic: str = ""  # findings with the same code, level and topic are merged across cases

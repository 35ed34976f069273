"""What `doctor` finds out about a backend, and what a backend's package supplies for that."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from vercel_eval.backends.protocol import Settings


@dataclass(frozen=True)
class SpecDiagnosis:
    path: str
    fits: bool
    refusals: list[str]
    notices: list[str]


@dataclass
class Diagnosis:
    installed: dict[str, str] = field(default_factory=dict)  # the state of each thing it needs
    variables: dict[str, bool] = field(default_factory=dict)  # whether each is set
    problem: str | None = None  # why the backend cannot be used
    specs: list[SpecDiagnosis] = field(default_factory=list)

    @property
    def all_is_well(self) -> bool:
        return not self.problem and all(spec.fits for spec in self.specs)


async def _no_private_values(settings: Settings) -> list[str]:
    return []


@dataclass(frozen=True)
class DoctorCheck:
    """A backend's share of `doctor`.

    It is separate from the backend's class, so that it loads when that backend's SDK is missing.
    """

    # Fills in what it finds, and then raises `Refusal` if the backend cannot be used.
    examine: Callable[[Settings, Diagnosis], Awaitable[None]]
    # Returns the values to hide in a report, such as the names of the account.
    private_values: Callable[[Settings], Awaitable[list[str]]] = _no_private_values
    # Regular expressions for further ids to hide.
    private_patterns: tuple[str, ...] = ()

"""What a run's sandboxes have cost."""

from typing import TypedDict


class SandboxCost(TypedDict):
    """An estimate in US dollars, as a range: a backend does not know how busy its CPUs were."""

    usd_min: float
    usd_max: float

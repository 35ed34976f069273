"""The sizes, limits and prices of Vercel's plans."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from vercel_eval.backends.protocol import GB
from vercel_eval.records.types.usage import SandboxCost
from vercel_eval.spec.model import Size, Spec

# Vercel sets these, whatever the plan.
GB_PER_VCPU = 2
MB_PER_VCPU = GB_PER_VCPU * 1024
DEFAULT_VCPUS = 2
MAX_VCPUS = 32
DISK = 64 * GB
MAX_TAGS = 5
LONGEST_LIFETIME = 24 * 3600.0  # seconds, of a sandbox on any plan

# The prices of the Pro plan in region iad1, in US dollars.
_CPU_HOUR = 0.128
_GB_HOUR = 0.0212
_CREATION = 0.60 / 1_000_000
_MIN_BILLED_SECONDS = 60.0  # for memory
_HOUR = 3600


class Plan(NamedTuple):
    """The limits of one of Vercel's subscription plans."""

    vcpus: int  # of one sandbox
    lifetime: float  # seconds
    sandboxes: int  # at once
    vcpus_a_minute: int  # for an account that has been idle


MAX_JOBS = 4  # trials at once by default, few enough for the Hobby plan
HOBBY = Plan(vcpus=4, lifetime=45 * 60.0, sandboxes=10, vcpus_a_minute=20)


def default_jobs(spec: Spec) -> int:
    """Return how many trials of `spec` to run at once, so that they fit on any plan."""
    fitting = HOBBY.sandboxes // max(len(spec.sandboxes), 1)
    return max(1, min(fitting, MAX_JOBS))


def vcpus(size: Size) -> int:
    """Return the fewest vCPUs that cover `size`. Vercel gives 1 or an even number, at 2 GB each."""
    if size.cpu is None and size.memory is None:
        return DEFAULT_VCPUS
    for_memory = (size.memory or 0) / (GB_PER_VCPU * GB)
    needed = math.ceil(max(size.cpu or 1, for_memory))
    if needed == 1 or needed % 2 == 0:
        return needed
    return needed + 1


def chosen_tags(tags: Mapping[str, str]) -> list[str]:
    """Return the keys of as many tags as Vercel takes, with the runner's own first."""
    own = ["run", "phase"]
    others = sorted(tags.keys() - own)
    return [*own, *others][:MAX_TAGS]


@dataclass
class SandboxUsage:
    """The size of one sandbox, and when it ran by the monotonic clock."""

    vcpus: int
    started: float
    ended: float | None = None


def estimate_cost(usages: Iterable[SandboxUsage], now: float) -> SandboxCost:
    """Return the cost with idle CPUs and with fully busy ones, without traffic or snapshots."""
    fixed = 0.0
    busy_cpus = 0.0
    for usage in usages:
        seconds = (usage.ended or now) - usage.started
        billed_seconds = max(_MIN_BILLED_SECONDS, seconds)
        fixed += _CREATION + _GB_HOUR * usage.vcpus * GB_PER_VCPU * billed_seconds / _HOUR
        busy_cpus += _CPU_HOUR * usage.vcpus * seconds / _HOUR
    return SandboxCost(usd_min=round(fixed, 6), usd_max=round(fixed + busy_cpus, 6))

"""The caps of Vercel's plans, and how a spec fares under them. Needs no SDK."""

from collections.abc import Iterator
from typing import NamedTuple

from vercel_eval.spec.deadlines import deadlines
from vercel_eval.spec.model import Spec

MAX_JOBS = 4
# The phases that can take long while a trial's sandboxes are up.
_WORKING_PHASES = ("seed", "run", "grade", "verify")
_LONGEST_LIFETIME = 24 * 3600.0


class Plan(NamedTuple):
    vcpus: int  # of one sandbox
    lifetime: float  # seconds
    sandboxes: int  # at once
    vcpus_a_minute: int  # for an account that has been idle


HOBBY = Plan(vcpus=4, lifetime=45 * 60.0, sandboxes=10, vcpus_a_minute=20)


def default_jobs(spec: Spec) -> int:
    """Return how many trials of `spec` to run at once, so that they fit on any plan."""
    fitting = HOBBY.sandboxes // max(len(spec.sandboxes), 1)
    return max(1, min(fitting, MAX_JOBS))


def _plan_notices(spec: Spec) -> Iterator[str]:
    """Yield each way in which `spec` may be too much for a plan."""
    limits = deadlines(spec)
    trial = sum(limits[phase] for phase in _WORKING_PHASES)
    yield from _lifetime_notices(f"a trial of `{spec.name}`", trial)
    if spec.used_images:
        yield from _lifetime_notices(f"a build of `{spec.name}`", limits["build"])
    if len(spec.sandboxes) > HOBBY.sandboxes:
        yield (
            f"a trial of `{spec.name}` needs more than the {HOBBY.sandboxes} sandboxes "
            "that Vercel's Hobby plan allows at once"
        )


def _lifetime_notices(subject: str, seconds: float) -> Iterator[str]:
    if seconds > _LONGEST_LIFETIME:
        lifetime = f"{_LONGEST_LIFETIME / 3600:g} hours that a sandbox lives on any Vercel plan"
    elif seconds > HOBBY.lifetime:
        lifetime = f"{HOBBY.lifetime / 60:g} minutes that a sandbox lives on Vercel's Hobby plan"
    else:
        return
    yield (
        f"by its time limits {subject} could take {seconds / 60:.0f} minutes; "
        f"if it outlasts the {lifetime}, it ends in an error"
    )

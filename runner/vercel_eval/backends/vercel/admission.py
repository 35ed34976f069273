"""Finds what Vercel must refuse in a spec, and what it does differently than asked."""

from collections.abc import Iterator

from vercel_eval.backends.protocol import GB, Admission
from vercel_eval.backends.vercel.images import public_image
from vercel_eval.backends.vercel.plans import (
    DISK,
    GB_PER_VCPU,
    HOBBY,
    LONGEST_LIFETIME,
    MAX_TAGS,
    MAX_VCPUS,
    chosen_tags,
    vcpus,
)
from vercel_eval.errors import Location, Problem
from vercel_eval.spec.deadlines import WORK_SECONDS, deadlines, provider_wait_seconds
from vercel_eval.spec.model import Image, Size, Spec

# The phases that can take long while a trial's sandboxes are up.
_WORKING_PHASES = ("seed", "run", "grade", "verify")


def _admit_size(admission: Admission, subject: str, size: Size, at: Location) -> None:
    count = vcpus(size)
    gigabytes = count * GB_PER_VCPU
    is_exact = size.cpu in (None, count) and size.memory in (None, gigabytes * GB)
    if count > MAX_VCPUS:
        message = f"Vercel gives at most {MAX_VCPUS} vCPUs and {MAX_VCPUS * GB_PER_VCPU} GB"
        admission.refusals.append(Problem(at, message))
    elif not is_exact:
        admission.notices.append(f"{subject} is rounded up to {count} vCPUs and {gigabytes} GB")
    if HOBBY.vcpus < count <= MAX_VCPUS:
        admission.notices.append(
            f"{subject} needs more than the {HOBBY.vcpus} vCPUs of Vercel's Hobby plan"
        )
    if size.disk and size.disk < DISK:
        admission.notices.append(
            f"{subject} asks for {size.disk / GB:g} GB of disk "
            f"and gets Vercel's fixed {DISK // GB} GB"
        )
    if size.disk and size.disk > DISK:
        admission.refusals.append(Problem(at, f"Vercel's disk is fixed at {DISK // GB} GB"))


def _admit_base(admission: Admission, image: Image) -> None:
    if isinstance(image.base, str) or "vercel" in image.base:
        return
    message = "`base` names no image for Vercel"
    if not public_image(image):
        admission.refusals.append(Problem(image.at, message, "add `vercel: REF`"))
    elif image.apt or image.pip or image.npm or image.copy or image.run:
        message += ", and the one for docker can be used there only with nothing added"
        admission.refusals.append(
            Problem(image.at, message, "add `vercel: REF`, or use a `dockerfile`")
        )


def _is_built_by_docker(image: Image) -> bool:
    return bool(image.dockerfile or public_image(image))


def admit(spec: Spec) -> Admission:
    admission = Admission(notices=list(_plan_notices(spec)))
    for image in spec.used_images:
        _admit_size(admission, f"the builder of `{image.name}`", image.builder, image.at)
    for sandbox in spec.sandboxes.values():
        _admit_size(admission, f"sandbox `{sandbox.name}`", sandbox.size, sandbox.at)
    for image in spec.used_images:
        _admit_base(admission, image)
    for sandbox in spec.sandboxes.values():
        if sandbox.broker and sandbox.image and _is_built_by_docker(spec.images[sandbox.image]):
            message = (
                "`broker` does not work with a Dockerfile image or one from a public registry, "
                "which would not trust the firewall's certificate"
            )
            admission.refusals.append(Problem(sandbox.at, message))
        if isinstance(sandbox.network, tuple) and any(":" in host for host in sandbox.network):
            message = "Vercel's firewall goes by the names of hosts, and takes no port"
            admission.refusals.append(Problem(sandbox.at, message))
        dropped = sorted(sandbox.tags.keys() - chosen_tags(sandbox.tags))
        if dropped:
            admission.notices.append(
                f"Vercel takes {MAX_TAGS} tags, "
                f"so sandbox `{sandbox.name}` goes without: {', '.join(dropped)}"
            )
    return admission


def _plan_notices(spec: Spec) -> Iterator[str]:
    """Yield each way in which `spec` may be too much for a plan."""
    limits = deadlines(spec)
    allowances = provider_wait_seconds(spec) + WORK_SECONDS
    trial = sum(limits[phase] for phase in _WORKING_PHASES) - allowances
    yield from _lifetime_notices(f"a trial of `{spec.name}`", trial)
    if spec.used_images:
        yield from _lifetime_notices(f"a build of `{spec.name}`", limits["build"])
    if len(spec.sandboxes) > HOBBY.sandboxes:
        yield (
            f"a trial of `{spec.name}` needs more than the {HOBBY.sandboxes} sandboxes "
            "that Vercel's Hobby plan allows at once"
        )


def _lifetime_notices(subject: str, seconds: float) -> Iterator[str]:
    if seconds > LONGEST_LIFETIME:
        lifetime = f"{LONGEST_LIFETIME / 3600:g} hours that a sandbox lives on any Vercel plan"
    elif seconds > HOBBY.lifetime:
        lifetime = f"{HOBBY.lifetime / 60:g} minutes that a sandbox lives on Vercel's Hobby plan"
    else:
        return
    yield (
        f"by its time limits {subject} could take {seconds / 60:.0f} minutes; "
        f"if it outlasts the {lifetime}, it ends in an error"
    )

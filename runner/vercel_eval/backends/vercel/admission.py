"""What Vercel offers, and at what price: shapes, images and tags. Needs no SDK."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from vercel_eval.backends import debian
from vercel_eval.backends.protocol import GB, Admission, Recipe
from vercel_eval.backends.vercel import images, plans
from vercel_eval.errors import Fault, Location, Problem
from vercel_eval.records.types.usage import SandboxCost
from vercel_eval.spec.model import Image, Size, Spec

GB_PER_VCPU = 2
MB_PER_VCPU = GB_PER_VCPU * 1024
DEFAULT_VCPUS = 2
MAX_VCPUS = 32
DISK = 64 * GB
MAX_TAGS = 5
DEFAULT_IMAGE = "vercel/sandbox/universal:latest"
_IMAGES = {"node22": "vercel/sandbox/node:22", "node24": "vercel/sandbox/node:24"}
# Vercel lists no 3.13 image, but its default one has uv.
_PYTHON_313 = (
    'UV_PYTHON_INSTALL_DIR="$IMAGE_PREFIX/python" UV_PYTHON_BIN_DIR="$IMAGE_PREFIX/bin" '
    "uv python install 3.13; "
    'ln -sf python3.13 "$IMAGE_PREFIX/bin/python3"; '
    'python3 -c "import sys; sys.exit(sys.version_info[:2] != (3, 13))"'
)
# The prices of the Pro plan in region iad1, in US dollars.
_CPU_HOUR = 0.128
_GB_HOUR = 0.0212
_CREATION = 0.60 / 1_000_000
_MIN_BILLED_SECONDS = 60.0  # for memory
_HOUR = 3600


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


def public_image(image: Image) -> str | None:
    """Return the image of another registry that `base` names, if it names none for Vercel."""
    if isinstance(image.base, str) or "vercel" in image.base:
        return None
    return image.base.get("docker")


def with_image_advice(fault: Fault, image: str | None) -> Fault:
    """Return the fault of a create, saying where Vercel looks for `image` if that is the cause."""
    if not image or image.startswith("vercel/sandbox/") or "image" not in str(fault).lower():
        return fault
    return Fault(
        f"{fault}; Vercel looks for `{image}` in the project's own registry. "
        "For a public image, write `base: {docker: REF}` or a `dockerfile`"
    )


def recipe(image: Image) -> Recipe:
    if image.dockerfile and image.context:
        return images._dockerfile_recipe(image.dockerfile, image.context)
    public = public_image(image)
    if public:
        return images._public_image_recipe(public)
    if isinstance(image.base, str):
        base = _IMAGES.get(image.base, DEFAULT_IMAGE)
    else:
        base = image.base["vercel"]
    commands = debian.runtime_commands(image)
    if image.base == "python3.13":
        commands.insert(0, _PYTHON_313)
    return Recipe(base, tuple(commands))


def _admit_size(admission: Admission, subject: str, size: Size, at: Location) -> None:
    count = vcpus(size)
    gigabytes = count * GB_PER_VCPU
    is_exact = size.cpu in (None, count) and size.memory in (None, gigabytes * GB)
    if count > MAX_VCPUS:
        message = f"Vercel gives at most {MAX_VCPUS} vCPUs and {MAX_VCPUS * GB_PER_VCPU} GB"
        admission.refusals.append(Problem(at, message))
    elif not is_exact:
        admission.notices.append(f"{subject} is rounded up to {count} vCPUs and {gigabytes} GB")
    if plans.HOBBY.vcpus < count <= MAX_VCPUS:
        admission.notices.append(
            f"{subject} needs more than the {plans.HOBBY.vcpus} vCPUs of Vercel's Hobby plan"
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
    admission = Admission(notices=list(plans._plan_notices(spec)))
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


@dataclass
class SandboxUsage:
    """The size of one sandbox, and when it ran by the monotonic clock."""

    vcpus: int
    started: float
    ended: float | None = None


def estimate_cost(rentals: Iterable[SandboxUsage], now: float) -> SandboxCost:
    """Return the cost with idle CPUs and with fully busy ones, without traffic or snapshots."""
    fixed = 0.0
    busy_cpus = 0.0
    for rental in rentals:
        seconds = (rental.ended or now) - rental.started
        billed_seconds = max(_MIN_BILLED_SECONDS, seconds)
        fixed += _CREATION + _GB_HOUR * rental.vcpus * GB_PER_VCPU * billed_seconds / _HOUR
        busy_cpus += _CPU_HOUR * rental.vcpus * seconds / _HOUR
    return SandboxCost(usd_min=round(fixed, 6), usd_max=round(fixed + busy_cpus, 6))

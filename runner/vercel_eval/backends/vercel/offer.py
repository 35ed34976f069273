"""What Vercel offers, and at what price: shapes, images and tags. Needs no SDK."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from vercel_eval.backends import debian
from vercel_eval.backends.protocol import Fit, Recipe
from vercel_eval.backends.vercel import dockerfile
from vercel_eval.errors import Problem
from vercel_eval.records.results import Record
from vercel_eval.spec.model import Image, Size, Spec

MB_PER_VCPU = 2048
MAX_VCPUS = 32
DISK = 64 * 2**30
MAX_TAGS = 5
DEFAULT_IMAGE = "vercel/sandbox/universal:latest"
_IMAGES = {"node22": "vercel/sandbox/node:22", "node24": "vercel/sandbox/node:24"}
# Vercel lists no 3.13 image, but its default one has uv.
_PYTHON_313 = (
    'UV_PYTHON_INSTALL_DIR="$IMAGE_PREFIX/python" UV_PYTHON_BIN_DIR="$IMAGE_PREFIX/bin" uv python install 3.13; '
    'ln -sf python3.13 "$IMAGE_PREFIX/bin/python3"; python3 -c "import sys; sys.exit(sys.version_info[:2] != (3, 13))"'
)
# Pro plan, region iad1, in US dollars.
_CPU_HOUR, _GB_HOUR, _CREATION = 0.128, 0.0212, 0.60 / 1_000_000


def vcpus(size: Size) -> int:
    """1 or an even number, each with exactly 2 GB."""
    if size.cpu is None and size.memory is None:
        return 2
    least = math.ceil(max(size.cpu or 1, (size.memory or 0) / 2**20 / MB_PER_VCPU))
    return least if least == 1 else least + least % 2


def chosen_tags(tags: Mapping[str, str]) -> list[str]:
    return ["run", "phase", *sorted(tags.keys() - {"run", "phase"})][:MAX_TAGS]


def recipe(image: Image) -> Recipe:
    if image.dockerfile and image.context:
        return dockerfile.recipe(image.dockerfile, image.context)
    base = _IMAGES.get(image.base, DEFAULT_IMAGE) if isinstance(image.base, str) else image.base["vercel"]
    return Recipe(base, (*[_PYTHON_313] * (image.base == "python3.13"), *debian.runtime_commands(image)))


def fit(spec: Spec) -> Fit:
    result = Fit()
    sized = [(f"the builder of `{image.name}`", image.builder, image.at) for image in spec.used_images]
    sized += [(f"sandbox `{sandbox.name}`", sandbox.size, sandbox.at) for sandbox in spec.sandboxes.values()]
    for name, size, at in sized:
        count = vcpus(size)
        if count > MAX_VCPUS:
            result.refusals.append(Problem(at, f"Vercel gives at most {MAX_VCPUS} vCPUs and {MAX_VCPUS * 2} GB"))
        elif size.cpu not in (None, count) or size.memory not in (None, count * MB_PER_VCPU * 2**20):
            result.notices.append(f"{name} is rounded up to {count} vCPUs and {count * 2} GB")
        if (size.disk or 0) > DISK:
            result.refusals.append(Problem(at, f"Vercel's disk is fixed at {DISK // 2**30} GB"))
    for image in spec.used_images:
        if not isinstance(image.base, str) and "vercel" not in image.base:
            result.refusals.append(Problem(image.at, "`base` names no image for Vercel", "add `vercel: REF`"))
    for sandbox in spec.sandboxes.values():
        if sandbox.broker and sandbox.image and spec.images[sandbox.image].dockerfile:
            message = "`broker` does not work with a Dockerfile image, which would not trust the firewall's certificate"
            result.refusals.append(Problem(sandbox.at, message))
        if dropped := sorted(sandbox.tags.keys() - set(chosen_tags(sandbox.tags))):
            result.notices.append(
                f"Vercel takes {MAX_TAGS} tags, so sandbox `{sandbox.name}` goes without: {', '.join(dropped)}"
            )
    return result


@dataclass
class Usage:
    vcpus: int
    started: float
    ended: float | None = None


def estimate(usages: Iterable[Usage], now: float) -> Record:
    """From idle CPUs to fully busy ones. Traffic and snapshot storage are not counted."""
    low = busy = 0.0
    for usage in usages:
        seconds = (usage.ended or now) - usage.started
        low += _CREATION + _GB_HOUR * usage.vcpus * 2 * max(60.0, seconds) / 3600
        busy += _CPU_HOUR * usage.vcpus * seconds / 3600
    return {"usd_min": round(low, 6), "usd_max": round(low + busy, 6)}

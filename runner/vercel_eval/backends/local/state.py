"""What the local backend writes down about a sandbox or a snapshot, for any later client."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from vercel_eval.backends.local.host import Runtime

SANDBOX_FILE = "sandbox.json"
IMAGE_FILE = "image.json"

WritableImageMethod = Literal["overlay", "copy"]


@dataclass(frozen=True)
class LocalImage:
    """The content of a snapshot's `image.json`."""

    runtimes: list[Runtime]
    prefix: str | None  # the host folder that holds what the build installed
    # The runtimes of an agent's `install`. They are mounted, but are not on the PATH.
    private_runtimes: list[Runtime] = field(default_factory=list)


@dataclass(frozen=True)
class LocalSandbox:
    """The content of a sandbox's `sandbox.json`."""

    image: LocalImage
    builder: bool
    network: str | tuple[str, ...]
    tags: dict[str, str]
    memory: int = 0  # the limit, in bytes, that its cgroups get
    cgroups: list[str] = field(default_factory=list)
    has_own_disk: bool = False
    # How the sandbox can change its image without touching the cache. None if it cannot.
    private_prefix: WritableImageMethod | None = None
    shares_prefix: bool = False  # a builder whose prefix belongs to an earlier stage


_State = TypeVar("_State", LocalImage, LocalSandbox)


def write_state(path: Path, state: LocalImage | LocalSandbox) -> None:
    path.write_text(json.dumps(asdict(state)))


def read_state(path: Path, kind: type[_State]) -> _State:
    """Return the content of the file at `path`, checked against the type `kind`."""
    # msgspec's own parser would refuse a path that is not valid UTF-8.
    return msgspec.convert(json.loads(path.read_bytes()), kind)


def to_base(runtimes: list[Runtime]) -> str:
    """Return the `base` of a local recipe, which is a list of the host's runtimes."""
    return json.dumps([asdict(runtime) for runtime in runtimes])


def from_base(base: str | None) -> list[Runtime]:
    return msgspec.convert(json.loads(base or "[]"), list[Runtime])

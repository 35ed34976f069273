"""What a backend must do. The supervisor does the rest, the same way everywhere."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from anyio.abc import ByteStream

from vercel_eval.errors import Problem
from vercel_eval.records.results import Record
from vercel_eval.sandbox.channels import Listener
from vercel_eval.spec.model import Image, Size, Spec
from vercel_eval.spec.sources import Source

Settings = Mapping[str, str]  # all that a new client needs, with the backend's `name`. Recorded, so never a credential.
Notify = Callable[[str], None]


@dataclass
class Fit:
    """How a spec fits a backend: what it cannot do at all, and what it does differently than asked."""

    refusals: list[Problem] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def host_fit(spec: Spec, backend: str, cpus: int, memory: int) -> Fit:
    """For backends that share one host, which has no firewall and may be smaller than a sandbox asks for."""
    fit = Fit()
    for sandbox in spec.sandboxes.values():
        wants = {
            "a list of hosts": isinstance(sandbox.network, tuple),
            "`disk`": sandbox.size.disk,
            "`broker`": sandbox.broker,
        }
        for what in filter(wants.get, wants):
            fit.refusals.append(Problem(sandbox.at, f"the {backend} backend cannot enforce {what}", "only vercel can"))
        if (sandbox.size.cpu or 0) > cpus:
            fit.notices.append(
                f"sandbox `{sandbox.name}` asks for {sandbox.size.cpu:g} CPUs and gets the host's {cpus}"
            )
        if (asked := (sandbox.size.memory or 0) / 2**30) > memory / 2**30:
            fit.notices.append(f"sandbox `{sandbox.name}` asks for {asked:g} GB and the host has {memory / 2**30:.1f}")
    return fit


@dataclass(frozen=True)
class Recipe:
    """The backend's share of building an image: where to start, and the commands that bring the runtimes."""

    base: str
    commands: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)  # for the build's commands; not part of the cache key
    files: Mapping[str, Source] = field(default_factory=dict)  # put into the builder before the commands
    prepare: Callable[[Listener], Awaitable[None]] | None = None  # makes the base, before there is a builder


@dataclass(frozen=True)
class Request:
    name: str  # chosen and recorded before the backend hears of it
    tags: Mapping[str, str]  # has `run` and `phase`
    base: str | None = None  # a recipe's base; with no snapshot either, the default image
    snapshot: str | None = None
    builder: bool = False
    size: Size = field(default_factory=Size)
    network: str | tuple[str, ...] = "none"
    broker: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)  # headers to add, by host
    lifetime: float = 600.0  # seconds that the spec's limits add up to


@dataclass(frozen=True)
class Found:
    name: str
    run: str


class Backend(Protocol):
    """Sandboxes are addressed by name alone, so any client can act on what another has made. Failures raise `Fault`."""

    settings: Settings
    isolation: str
    jobs: int  # how many trials to run at once, unless the user says
    scope: str  # snapshots are interchangeable between clients of the same scope

    async def admit(self, spec: Spec) -> Fit:
        """Raises `Refusal` if the backend cannot be used at all."""

    async def recipe(self, image: Image) -> Recipe: ...

    async def create(self, request: Request) -> None: ...

    async def connect(self, name: str) -> ByteStream:
        """A stream to a supervisor that runs in the workspace, with $IMAGE_PREFIX set."""

    async def stop(self, name: str) -> None:
        """End every process and keep the files."""

    async def start(self, name: str) -> None:
        """Bring a stopped sandbox back up, with its files and no processes."""

    async def snapshot(self, name: str) -> str:
        """Stop the sandbox and save its files, under a reference that outlives it."""

    async def has_snapshot(self, reference: str) -> bool: ...

    async def delete_snapshot(self, reference: str) -> None: ...

    async def destroy(self, name: str) -> None:
        """Safe to repeat, and for a name that was never created."""

    async def exists(self, name: str) -> bool: ...

    async def list(self) -> list[Found]: ...

    def cost(self) -> Record | None:
        """What this client's sandboxes have cost, as `usd_min` and `usd_max`, where they cost anything."""

    async def aclose(self) -> None: ...

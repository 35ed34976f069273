"""What a backend must do. The supervisor does the rest, the same way everywhere."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from anyio.abc import ByteStream

from vercel_eval.backends.installer_settings import InstallerSettings
from vercel_eval.errors import Problem
from vercel_eval.records.types.usage import SandboxCost
from vercel_eval.sandbox.channels import OutputListener
from vercel_eval.spec.host.sources import Source
from vercel_eval.spec.model import Image, Size, Spec

GB = 2**30
_USABLE_MEMORY = 0.5
_WAITING_PER_CPU = 8
_MAX_WAITING = 64
_LIGHT_PER_CPU = 50
_MAX_LIGHT = 100

# All that a new client needs, including the backend's `name`. Settings are written to the run's
# records, so they must never hold a credential.
Settings = Mapping[str, str]
Notify = Callable[[str], None]


@dataclass(frozen=True)
class Capabilities:
    """What a backend may declare about itself, in a class attribute named `capabilities`."""

    # Its sandboxes live in a service, so any machine with the same settings can see and
    # remove them.
    remote: bool = False
    # The settings that describe this machine, and must not be sent to another.
    host_settings: tuple[str, ...] = ()
    # It has no firewall: a sandbox with a list of hosts gets no network, and the runner's proxy.
    needs_proxy: bool = False
    # A sandbox with `network: all`, or without isolation, is on the host's own loopback.
    shares_loopback: bool = False


@dataclass
class Admission:
    """A backend's answer to a spec: what it cannot do, and what it does differently than asked."""

    refusals: list[Problem] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def admit_on_host(
    spec: Spec,
    backend: str,
    cpus: int,
    memory: int,
    *,
    sizes_disks: bool = False,
    has_proxy: bool = False,
) -> Admission:
    """Admit a spec to a backend whose sandboxes share one host, with `memory` in bytes.

    Such a host has no firewall, and may be smaller than a sandbox asks for. A backend that
    `sizes_disks` decides about `disk` itself, and one that `has_proxy` takes a list of hosts.
    """
    admission = Admission()
    for sandbox in spec.sandboxes.values():
        unenforceable = []
        if isinstance(sandbox.network, tuple) and not has_proxy:
            unenforceable.append("a list of hosts")
        if sandbox.size.disk and not sizes_disks:
            unenforceable.append("`disk`")
        if sandbox.broker:
            unenforceable.append("`broker`")
        for feature in unenforceable:
            message = f"the {backend} backend cannot enforce {feature}"
            admission.refusals.append(Problem(sandbox.at, message, "vercel can"))

        size = sandbox.size
        asks = f"sandbox `{sandbox.name}` asks for"
        if size.cpu and size.cpu > cpus:
            admission.notices.append(f"{asks} {size.cpu:g} CPUs and gets the host's {cpus}")
        if size.memory and size.memory > memory:
            admission.notices.append(
                f"{asks} {size.memory / GB:g} GB and the host has {memory / GB:.1f}"
            )
    return admission


@dataclass(frozen=True)
class Recipe:
    """A backend's share of building an image: the base, and the commands that add runtimes."""

    base: str
    commands: tuple[str, ...] = ()
    # Variables for all of the build's commands, so no credentials. They are not in the cache key.
    env: Mapping[str, str] = field(default_factory=dict)
    # Files to put into the builder before the commands run, by their path there.
    files: Mapping[str, Source] = field(default_factory=dict)
    # Makes the base, before there is a builder.
    prepare: Callable[[OutputListener], Awaitable[None]] | None = None
    # Only the runner's own install commands get these whole. They are not in the cache key.
    installers: InstallerSettings = field(default_factory=InstallerSettings)


@dataclass(frozen=True)
class Request:
    """A sandbox to create."""

    name: str  # chosen and recorded before the backend is called
    tags: Mapping[str, str]  # always has `run` and `phase`
    base: str | None = None  # a recipe's base; with no base and no snapshot, the default image
    snapshot: str | None = None
    builder: bool = False  # an image will be built in it
    layer: bool = False  # that image adds an agent's `install` to `snapshot`, if there is one
    size: Size = field(default_factory=Size)
    network: str | tuple[str, ...] = "none"
    # The headers to add to outgoing requests, by host. They may hold secrets.
    broker: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)
    lifetime: float = 600.0  # the sum of the spec's time limits, in seconds


@dataclass(frozen=True)
class Found:
    """A sandbox that exists, and the run that made it."""

    name: str
    run: str


class Backend(Protocol):
    """Makes and removes sandboxes. Its methods raise `Fault` when they fail.

    A sandbox is addressed by its name alone, so any client can act on what another has made.
    `capabilities` is not a member here, because a backend need not declare any.
    """

    settings: Settings
    isolation: str
    jobs: int  # how many trials to run at once, unless the user says
    scope: str  # clients of the same scope can use each other's snapshots

    async def admit(self, spec: Spec) -> Admission:
        """Say what in `spec` is refused or changed. Raise `Refusal` if the backend is unusable."""

    async def recipe(self, image: Image) -> Recipe: ...

    async def create(self, request: Request) -> None: ...

    async def connect(self, name: str) -> ByteStream:
        """Return a stream to a supervisor that runs in the workspace, with $IMAGE_PREFIX set."""

    async def stop(self, name: str) -> None:
        """End every process and keep the files."""

    async def start(self, name: str) -> None:
        """Bring a stopped sandbox back up, with its files and no processes."""

    async def snapshot(self, name: str) -> str:
        """Stop the sandbox and save its files. Return a reference to them that outlives it."""

    async def has_snapshot(self, reference: str) -> bool: ...

    async def delete_snapshot(self, reference: str) -> None: ...

    async def destroy(self, name: str) -> None:
        """Remove the sandbox. It is no error if it is already gone, or was never created."""

    async def exists(self, name: str) -> bool: ...

    async def list(self) -> list[Found]: ...

    def cost(self) -> SandboxCost | None:
        """Return what this client's sandboxes have cost, or None if they are free."""

    async def aclose(self) -> None: ...


@dataclass(frozen=True)
class Load:
    """What one trial takes up."""

    sandboxes: int
    memory: int  # bytes
    is_light: bool = False  # it starts no agent's program and no service

    def fitting(self, cpus: int, memory: int) -> int:
        """Return how many waiting trials fit a host. They may all be graded at the same moment."""
        by_memory = int(memory * _USABLE_MEMORY) // self.memory
        if self.is_light:
            by_cpus = min(cpus * _LIGHT_PER_CPU, _MAX_LIGHT)
        else:
            by_cpus = min(cpus * _WAITING_PER_CPU, _MAX_WAITING)
        return max(1, min(by_memory, by_cpus))


@runtime_checkable
class SupportsWaitingJobs(Protocol):
    """A backend that can run more than its `jobs` when the agents mostly wait for a model."""

    def waiting_jobs(self, trial: Load) -> int: ...

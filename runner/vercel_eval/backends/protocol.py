"""The interface of a backend.

A backend only creates, connects to and removes sandboxes. Commands and files are handled by the
supervisor, the program that runs inside every sandbox, and so work alike on all backends.
"""

import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from anyio.abc import ByteStream

from vercel_eval.backends.installer_settings import InstallerSettings
from vercel_eval.errors import Problem
from vercel_eval.records.types.usage import SandboxCost
from vercel_eval.sandbox.channels import OutputListener
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.model import Image, Size, Spec

GB = 2**30

# Bounds on the number of trials at once, when their agents mostly wait for a model. All of them may
# be graded at the same moment, so the CPUs are a bound as well as the memory.
_USABLE_MEMORY = 0.5  # the share of the host's memory that the trials may take
_WAITING_PER_CPU = 8
_MAX_WAITING = 64
_LIGHT_PER_CPU = 50  # for trials that are `Load.is_light`
_MAX_LIGHT = 100

# All that a new client needs, including the backend's `name`. Settings are written to the run's
# records, so they must never hold a credential.
Settings = Mapping[str, str]
Notify = Callable[[str], None]  # shows a message to the user


@dataclass(frozen=True)
class Capabilities:
    """What a backend may declare about itself, in a class attribute named `capabilities`."""

    # The sandboxes live in a service, so any machine with the same settings can see and
    # remove them.
    remote: bool = False
    # The settings that describe this machine, and must not be sent to another.
    host_settings: tuple[str, ...] = ()
    # The backend has no firewall. A sandbox with a list of hosts gets no network of its own, and
    # reaches those hosts through the runner's proxy.
    needs_proxy: bool = False
    # A sandbox with `network: all`, or without isolation, is on the host's own loopback.
    shares_loopback: bool = False


@dataclass
class Admission:
    """A backend's answer to a spec: what it cannot do, and what it does differently than asked."""

    refusals: list[Problem] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    # For a backend whose `isolation` is `none`: what the user should do to get some.
    isolation_advice: str = "choose another backend"


def host_memory() -> int:
    """Return this machine's memory in bytes."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def admit_on_host(
    spec: Spec, backend: str, cpus: int, memory: int, *, sizes_disks: bool = False
) -> Admission:
    """Admit a spec to a backend whose sandboxes share one host, with `memory` in bytes.

    Such a host has no firewall, and may be smaller than a sandbox asks for. With `sizes_disks`,
    the caller decides whether to refuse `disk`.
    """
    admission = Admission()
    for sandbox in spec.sandboxes.values():
        unenforceable = []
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
    """A backend's part in building an image: the base, and the commands that add runtimes."""

    base: str
    commands: tuple[str, ...] = ()
    # Variables for every command of the build. They must hold no credential, and are not in the
    # cache key.
    env: Mapping[str, str] = field(default_factory=dict)
    # Files to put into the builder before the commands run, by their path there.
    files: Mapping[str, Source] = field(default_factory=dict)
    # Makes the base before the builder sandbox is created, as by building a Dockerfile.
    prepare: Callable[[OutputListener], Awaitable[None]] | None = None
    # Settings for pip and npm. Only the runner's own install commands get the credentials among
    # them. They are not in an image's key.
    installers: InstallerSettings = field(default_factory=InstallerSettings)
    # A builder can start from another builder's snapshot, finds every file at the same path there,
    # and cannot change that snapshot. The image is then built in cached stages.
    in_stages: bool = False


@dataclass(frozen=True)
class Request:
    """A sandbox to create."""

    name: str  # chosen and recorded before the backend is called
    tags: Mapping[str, str]  # always has `run` and `phase`
    base: str | None = None  # a recipe's base; with no base and no snapshot, the default image
    snapshot: str | None = None
    builder: bool = False  # an image will be built in this sandbox
    layer: bool = False  # the build adds an agent's `install` to `snapshot` or the default image
    size: Size = field(default_factory=Size)
    network: str | tuple[str, ...] = "none"
    # The headers to add to outgoing requests, by host. They may hold secrets.
    broker: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)
    lifetime: float = 600.0  # the sum of the spec's time limits, in seconds
    # The build changes only the workspace of `snapshot`, so a backend may share the rest with it.
    only_workspace: bool = False


@dataclass(frozen=True)
class Found:
    """An entry of `Backend.list`: an existing sandbox, and the id of the run that created it."""

    name: str
    run: str


class Backend(Protocol):
    """Makes and removes sandboxes. Its methods raise `Fault` when they fail.

    A sandbox is addressed by its name alone, so any client can act on what another has made.
    `capabilities` is not a member here, because a backend need not declare any.
    """

    settings: Settings
    isolation: str  # the kind of isolation, such as `container`, for the records
    jobs: int  # how many trials to run at once, unless the user gives `--jobs`
    scope: str  # clients of the same scope can use each other's snapshots

    async def admit(self, spec: Spec) -> Admission:
        """Say what in `spec` is refused or changed. Raise `Refusal` if the backend is unusable."""

    async def recipe(self, image: Image) -> Recipe:
        """Return the base of `image` on this backend, and the commands that add its runtimes."""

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

    async def list(self) -> list[Found]:
        """Return the sandboxes of all runs, so that `cleanup` can find those left behind."""

    def cost(self) -> SandboxCost | None:
        """Return what this client's sandboxes have cost, or None if they are free."""

    async def aclose(self) -> None: ...


@dataclass(frozen=True)
class Load:
    """The resources that one trial takes up."""

    sandboxes: int
    memory: int  # bytes
    is_light: bool = False  # the trial starts no agent's program and no service

    def trials_that_fit(self, cpus: int, memory: int) -> int:
        """Return how many such trials a host can run at once while they wait for a model."""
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

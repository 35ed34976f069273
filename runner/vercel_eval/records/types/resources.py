"""What a run made or changed outside its folder: sandboxes, images and remote state."""

from collections.abc import Iterable

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.json_types import JsonObject
from vercel_eval.records.types.events import ResourceChange, ResourceState

BUILD_STDOUT = "build.stdout"
BUILD_STDERR = "build.stderr"
BUILD_LOGS = (BUILD_STDERR, BUILD_STDOUT)
LEFTOVERS_FILE = "leftovers.json"


class Resource(Struct, kw_only=True):
    """An entry of `resources.json`: a sandbox that the run meant to create, in its last state."""

    name: str  # the backend's name for the sandbox
    state: ResourceState
    role: str = ""  # the spec's name for the sandbox, or `builder`
    trial: str | None = None
    reason: str | UnsetType = UNSET  # why the sandbox leaked
    node: str | UnsetType = UNSET  # the Ray node that made the sandbox


def latest_states(changes: Iterable[ResourceChange]) -> list[Resource]:
    """Each sandbox in the state that its last event gives it."""
    found: dict[str, Resource] = {}
    for change in changes:
        resource = found.setdefault(change.name, Resource(name=change.name, state=change.state))
        resource.state = change.state
        if change.role is not UNSET:
            resource.role = change.role
        if change.trial is not UNSET:
            resource.trial = change.trial
        if change.reason is not UNSET:
            resource.reason = change.reason
        if change.node is not UNSET:
            resource.node = change.node
    return list(found.values())


class ImageEntry(Struct, frozen=True, kw_only=True):
    """An entry of `images.json`."""

    name: str
    key: str  # in the image cache
    base: str
    sources: dict[str, str]  # the digest of each host path
    snapshot: str
    built: str  # a timestamp
    cached: bool


class Packages(Struct, frozen=True, kw_only=True):
    """The packages of an image, each with its version if that is known."""

    apt: list[str]
    pip: dict[str, str | None]
    npm: dict[str, str | None]


class PackagesEntry(Packages, frozen=True, kw_only=True):
    """An entry of `packages.json`."""

    image: str
    key: str


class BuildCommand(Struct, kw_only=True):
    """An entry of `build-command.json`."""

    image: str
    command: str
    ok: bool = False


class UsedImage(Struct, frozen=True):
    """An image's entries in `images.json` and `packages.json`."""

    entry: ImageEntry
    packages: PackagesEntry


class Leftover(Struct, frozen=True, kw_only=True):
    """An entry of `leftovers.json`, by trial id: what a trial may have left on remote servers."""

    spec: str
    case: str
    places: list[str]  # digests of what the trial may change, such as its remote servers
    owes_teardown: bool
    saved: JsonObject = {}  # what the seed steps saved, for the teardown's templates
    # The trial's readings of checked remote states, kept until a teardown has undone the changes.
    before: JsonObject | None = None  # None until seed has ended
    after: JsonObject = {}
    torn_down: dict[str, str] = {}  # the digest of each changed state, as the teardown found it

"""`resources.json`: every sandbox that a run meant to create, with its last known state."""

from collections.abc import Iterable

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.json_types import JsonObject
from vercel_eval.records.types.events import ResourceChange, ResourceState


class Resource(Struct, kw_only=True):
    name: str  # the backend's name for it
    state: ResourceState
    role: str = ""  # the spec's name for it, or `builder`
    trial: str | None = None
    reason: str | UnsetType = UNSET  # why it leaked
    node: str | UnsetType = UNSET  # the Ray node that made it


def latest_states(changes: Iterable[ResourceChange]) -> list[Resource]:
    """Each sandbox as the last of its changes leaves it."""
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


BUILD_STDOUT = "build.stdout"
BUILD_STDERR = "build.stderr"
BUILD_LOGS = (BUILD_STDERR, BUILD_STDOUT)


class ImageEntry(Struct, frozen=True, kw_only=True):
    """An entry of `images.json`."""

    name: str
    key: str  # in the cache
    base: str
    sources: dict[str, str]  # the digest of each host path
    snapshot: str
    built: str  # when
    cached: bool


class Packages(Struct, frozen=True, kw_only=True):
    """The packages of an image, with their versions where those are known."""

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
    entry: ImageEntry
    packages: PackagesEntry


LEFTOVERS_FILE = "leftovers.json"


class Leftover(Struct, frozen=True, kw_only=True):
    spec: str
    case: str
    places: list[str]  # digests of what the trial shares with others
    owes_teardown: bool
    saved: JsonObject = {}  # by its seed steps so far, for the teardown's templates
    # Its readings of checked remote states, until a teardown has dealt with them.
    before: JsonObject | None = None  # None until seed has ended
    after: JsonObject = {}
    torn_down: dict[str, str] = {}  # the digest of each changed state, as the teardown found it

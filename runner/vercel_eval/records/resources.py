"""`resources.json`: every sandbox that a run meant to create, with its last known state."""

from collections.abc import Iterable

from msgspec import UNSET, Struct, UnsetType

from vercel_eval.records.events import ResourceChange, ResourceState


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

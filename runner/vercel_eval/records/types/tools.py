"""What a trial found out about the tools that its checks can name."""

from msgspec import Struct

from vercel_eval.json_types import JsonObject


class KnownTools(Struct, frozen=True, kw_only=True, omit_defaults=True):
    # The input schemas of the servers' tools and of a program's own, by `service.tool`.
    schemas: dict[str, JsonObject] = {}
    fixed_services: list[str] = []  # the servers that declare no changes to their list of tools
    unrecorded_services: list[str] = []  # those whose work the agent does out of the runner's sight

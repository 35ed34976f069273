"""`leftovers.json`: what trials may have left outside their sandboxes, by the id of each trial."""

from msgspec import Struct

from vercel_eval.json_types import JsonObject

LEFTOVERS = "leftovers.json"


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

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
    # Its readings of the remote states that no teardown puts back. `before` is None until seed
    # has ended, and `after` until they have been read at the trial's end.
    before: JsonObject | None = None
    after: JsonObject | None = None

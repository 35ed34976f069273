"""Names for data whose shape a user or a server chose, and that the runner only carries."""

from typing import Any

Json = Any
JsonObject = dict[str, Any]

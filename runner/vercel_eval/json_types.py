"""Type aliases for JSON whose shape a user or a server chose, and the runner does not know."""

from typing import Any

Json = Any
JsonObject = dict[str, Any]

"""Where an agent's `install` is, inside its sandbox."""

from collections.abc import Sequence

AGENT_PREFIX = "$IMAGE_PREFIX/agent"
# The task's own programs come first.
EXPORT_AGENT_PATH = f'export AGENT_PREFIX="{AGENT_PREFIX}"; PATH="$PATH:$AGENT_PREFIX/bin"'


def with_agent_path(argv: Sequence[str]) -> list[str]:
    """Return `argv` as a command that can find what was installed."""
    return ["sh", "-c", f'{EXPORT_AGENT_PATH}; exec "$@"', "sh", *argv]

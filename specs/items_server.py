"""A stdio MCP server over a JSON file: the environment of the `items` workload."""

import json
import sys
from pathlib import Path

from mcp.server import MCPServer

state = Path(sys.argv[1])
server = MCPServer("items")


@server.tool()
def add_item(name: str) -> str:
    """Add one item."""
    state.write_text(json.dumps([*json.loads(state.read_text()), name]))
    return name


@server.tool()
def list_items() -> str:
    """List all items."""
    return state.read_text()


if __name__ == "__main__":
    server.run()

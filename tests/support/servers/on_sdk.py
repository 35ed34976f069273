"""A streamable HTTP server on whichever `mcp` SDK is installed, 1.x or 2.x."""

import os
import time

import mcp.server

port = int(os.environ["PORT"])
modern = hasattr(mcp.server, "MCPServer")
server = mcp.server.MCPServer("sdk") if modern else mcp.server.FastMCP("sdk", port=port)


@server.tool()
def double(number: int) -> int:
    return number * 2


@server.tool()
def words() -> list[str]:
    return ["one", "two"]


@server.tool()
def games() -> list[dict]:
    return [{"result": "won"}]


@server.tool()
def slow(seconds: float) -> str:
    time.sleep(seconds)
    return "awake"


server.run("streamable-http", **({"port": port, "json_response": True} if modern else {}))

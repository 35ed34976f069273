"""An MCP server over HTTP that keeps its items in PostgreSQL."""

import os

import psycopg
from mcp.server import MCPServer

server = MCPServer("items")


def connect() -> psycopg.Connection:
    """The host, user and database come from the sandbox's PG… variables."""
    return psycopg.connect(port=os.environ["PORT_DB"])


@server.tool()
def list_items() -> list[str]:
    """The names of all items, oldest first."""
    with connect() as database:
        return [name for (name,) in database.execute("SELECT name FROM items ORDER BY id")]


@server.tool()
def add_item(name: str) -> str:
    """Add an item."""
    with connect() as database:
        database.execute("INSERT INTO items (name) VALUES (%s)", [name])
    return f"added {name}"


server.run("streamable-http", host="127.0.0.1", port=int(os.environ["PORT"]))

"""An MCP server over a SQLite table of items."""

import sqlite3
from contextlib import closing

from mcp.server import MCPServer

server = MCPServer("items")


def query(statement: str, *values: str) -> list[str]:
    with closing(sqlite3.connect("items.db")) as database, database:
        return [row[0] for row in database.execute(statement, values)]


@server.tool()
def add_item(name: str) -> str:
    """Add one item to the list."""
    query("INSERT INTO items (name) VALUES (?)", name)
    return f"Added {name}."


@server.tool()
def list_items() -> str:
    """List all items, oldest first, one to a line."""
    return "\n".join(query("SELECT name FROM items ORDER BY id"))


@server.tool()
def reset() -> str:
    """Remove every item."""
    query("DELETE FROM items")
    return "The list is empty."


query("CREATE TABLE IF NOT EXISTS items (id INTEGER PRIMARY KEY, name TEXT NOT NULL)")
server.run()

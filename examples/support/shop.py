"""An MCP server over a SQLite table of orders.

It does not enforce the policy: that is the agent's job.
"""

import json
import sqlite3
from contextlib import closing

from mcp.server import MCPServer

server = MCPServer("shop")


def query(statement: str, *values: object) -> str:
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.row_factory = sqlite3.Row
        return json.dumps([dict(row) for row in database.execute(statement, values)])


@server.tool()
def find_orders(email: str) -> str:
    """List a customer's orders."""
    return query("SELECT * FROM orders WHERE email = ?", email)


@server.tool()
def cancel_order(order_id: int) -> str:
    """Cancel an order and refund its total."""
    query("UPDATE orders SET status = 'cancelled' WHERE id = ?", order_id)
    return query("SELECT * FROM orders WHERE id = ?", order_id)


server.run()

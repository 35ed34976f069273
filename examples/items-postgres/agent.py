"""An agent with no model: it adds the item that the prompt quotes. What it prints is its answer."""

import os
import sys
from pathlib import Path

import anyio
from mcp import Client


async def main() -> None:
    name = Path(os.environ["PROMPT_FILE"]).read_text().split('"')[1]
    async with Client(os.environ["MCP_URL"]) as client:
        added = await client.call_tool("items__add_item", {"name": name})
        listed = await client.call_tool("items__list_items", {})
    for result in (added, listed):
        if result.is_error:
            sys.exit(f"a call failed: {result.content}")
    print(f"Added {name}. The items are now: {', '.join(listed.structured_content['result'])}.")


anyio.run(main)

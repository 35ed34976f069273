"""The calls of the `items` workload with no harness and no isolation.

Each gets a new server, and several run at once.
"""

import json
import sys
import tempfile
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

SERVER = str(Path(__file__).resolve().parents[2] / "specs" / "items_server.py")
TRIALS, JOBS = map(int, sys.argv[1:])
passes = []


async def trial(turns):
    async with turns:
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "items.json")
            data.write_text('["starting-item"]')
            server = StdioServerParameters(command=sys.executable, args=[SERVER, str(data)])
            async with Client(server, mode="legacy") as client:
                await client.list_tools()
                await client.call_tool("add_item", {"name": "vercel-review-complete"})
                await client.call_tool("list_items")
            passes.append(
                json.loads(data.read_text()) == ["starting-item", "vercel-review-complete"]
            )


async def main():
    turns = anyio.Semaphore(JOBS)
    async with anyio.create_task_group() as tasks:
        for _ in range(TRIALS):
            tasks.start_soon(trial, turns)
    print(f"{sum(passes)} passed")


anyio.run(main)

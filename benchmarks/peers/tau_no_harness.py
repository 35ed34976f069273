"""The calls and readings of tau-bench's plans, with no harness and no isolation.

Arguments: the prepared recipe's folder, how many run at once, and `changed_only` or `same_as`.
"""

import json
import sys
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters

RECIPE, JOBS, MODE = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
passes = []


async def reading(client):
    return json.loads((await client.call_tool("database")).content[0].text)


async def play(case):
    server = StdioServerParameters(command=sys.executable, args=["server.py"], cwd=RECIPE / "world")
    async with Client(server, mode="legacy") as client:
        await client.list_tools()
        before = await reading(client)
        for step in case["plan"]:
            if "call" in step:
                await client.call_tool(step["call"].removeprefix("tau."), step["args"])
        return before, await reading(client)


async def trial(case, turns):
    async with turns:
        before, after = await play(case)
        if MODE == "same_as":
            _, planned = await play(case)
            passes.append(after == planned)
        else:
            passes.append(before["products"] == after["products"])


async def main():
    turns = anyio.Semaphore(JOBS)
    async with anyio.create_task_group() as tasks:
        for line in (RECIPE / "cases.jsonl").read_text().splitlines():
            tasks.start_soon(trial, json.loads(line), turns)
    print(f"{sum(passes)} passed")


anyio.run(main)

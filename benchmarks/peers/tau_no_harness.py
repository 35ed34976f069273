"""The calls and readings of tau-bench's plans, with no harness and no isolation.

Arguments: the prepared recipe's folder, how many run at once, and `changed_only` or `same_as`.
"""

import json
import sys
from pathlib import Path

import anyio

RECIPE, JOBS, MODE = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
# Prints the database before and after the calls of the plan on stdin.
PLAY = """
import json, sys
from episode import Failed, episode

print(json.dumps(episode.data))
for step in json.load(sys.stdin):
    if "call" in step:
        try:
            episode.call(step["call"].removeprefix("tau."), **step["args"])
        except Failed:
            pass
print(json.dumps(episode.data))
"""
passes = []


async def play(case):
    plan = json.dumps(case["plan"]).encode()
    done = await anyio.run_process([sys.executable, "-c", PLAY], input=plan, cwd=RECIPE / "world")
    return [json.loads(line) for line in done.stdout.splitlines()]


async def trial(case, turns):
    async with turns:
        before, after = await play(case)
        if MODE == "same_as":
            _, planned = await play(case)
            passes.append(after == planned)
        else:
            fixed = "products" if "products" in before else "flights"
            passes.append(before[fixed] == after[fixed])


async def main():
    turns = anyio.Semaphore(JOBS)
    async with anyio.create_task_group() as tasks:
        for line in (RECIPE / "cases.jsonl").read_text().splitlines():
            tasks.start_soon(trial, json.loads(line), turns)
    print(f"{sum(passes)} passed")


anyio.run(main)

"""The workloads as Inspect AI tasks."""

import gzip
import json
import sys
import tempfile
from pathlib import Path

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, solver, use_tools
from inspect_ai.tool import ToolDef, ToolError, bash, mcp_connection, mcp_server_stdio, tool
from inspect_ai.util import sandbox, store

SERVER = str(Path(__file__).resolve().parents[2] / "specs" / "items_server.py")


@solver
def write_answer():
    async def solve(state, generate):
        await sandbox().exec(["sh", "-c", "cp seed.txt answer.txt"])
        return state

    return solve


@scorer(metrics=[accuracy()])
def answer_has_hello():
    async def score(state, target):
        return Score(
            value=int((await sandbox().exec(["grep", "-q", "hello", "answer.txt"])).success)
        )

    return score


@task
def hello(n=1):
    samples = [Sample(input="copy the seed", files={"seed.txt": "hello"}) for _ in range(n)]
    return Task(dataset=samples, solver=write_answer(), scorer=answer_has_hello(), sandbox="local")


@solver
def add_item():
    async def solve(state, generate):
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder, "items.json")
            data.write_text('["starting-item"]')
            server = mcp_server_stdio(command=sys.executable, args=[SERVER, str(data)])
            async with mcp_connection(server):
                tools = {ToolDef(each).name: each for each in await server.tools()}
                await tools["add_item"](name="vercel-review-complete")
                await tools["list_items"]()
            state.metadata["items"] = json.loads(data.read_text())
        return state

    return solve


@scorer(metrics=[accuracy()])
def both_items():
    async def score(state, target):
        return Score(
            value=int(state.metadata["items"] == ["starting-item", "vercel-review-complete"])
        )

    return score


@task
def items(n=1):
    return Task(
        dataset=[Sample(input="add the item") for _ in range(n)],
        solver=add_item(),
        scorer=both_items(),
    )


@scorer(metrics=[accuracy()])
def five_steps():
    async def score(state, target):
        return Score(value=int(await sandbox().read_file("steps.txt") == "step\n" * 5))

    return score


@task
def model(n=1):
    return Task(
        dataset=[Sample(input="Take five steps.") for _ in range(n)],
        solver=[use_tools(bash()), generate()],
        scorer=five_steps(),
        sandbox="local",
    )


def orders():
    """Return the running sample's own orders."""
    return store().get("orders", {id: {"status": "paid"} for id in ("17", "18", "19")})


@tool
def list_orders():
    async def execute():
        """List the ids of all orders."""
        return json.dumps(list(orders()))

    return execute


@tool
def get_order():
    async def execute(id: str):
        """Look up an order.

        Args:
            id: The order's id.
        """
        return json.dumps(orders()[id])

    return execute


@tool
def refund():
    async def execute(id: str):
        """Refund an order.

        Args:
            id: The order's id.
        """
        order = orders()[id]
        if order["status"] != "paid":
            raise ToolError("Only a paid order can be refunded.")
        order["status"] = "refunded"
        return "Refunded."

    return execute


@scorer(metrics=[accuracy()])
def both_refunded():
    async def score(state, target):
        statuses = {id: order["status"] for id, order in orders().items()}
        return Score(value=int(statuses == {"17": "refunded", "18": "refunded", "19": "paid"}))

    return score


@task
def mocks(n=1):
    return Task(
        dataset=[Sample(input="Please refund orders 17 and 18.") for _ in range(n)],
        solver=[use_tools(list_orders(), get_order(), refund()), generate()],
        scorer=both_refunded(),
    )


@solver
def reference_answer():
    async def solve(state, generate):
        state.output.completion = state.metadata["canonical_solution"]
        return state

    return solve


@scorer(metrics=[accuracy()])
def tests_pass():
    async def score(state, target):
        problem = state.metadata
        code = f"{problem['prompt']}{state.output.completion}\n{problem['test']}\n"
        code += f"check({problem['entry_point']})"
        ran = await sandbox().exec(["python3", "-c", code], timeout=20)
        return Score(value=int(ran.success))

    return score


@task
def human_eval(file, n=164):
    with gzip.open(file, "rt") as lines:
        problems = list(map(json.loads, lines))[:n]
    return Task(
        dataset=[Sample(input=problem["prompt"], metadata=problem) for problem in problems],
        solver=reference_answer(),
        scorer=tests_pass(),
        sandbox="local",
    )

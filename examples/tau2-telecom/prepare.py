"""Writes the telecom tasks of the tau2-bench checkout beside this file as cases."""

import ast
import json
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent


def read(name):
    file = HERE / "checkout" / name
    if not file.is_file():
        sys.exit(f"{file} is missing: link a checkout of tau2-bench at {HERE / 'checkout'}")
    return file.read_text(encoding="utf-8")


def tools_in(module):
    """The methods that are marked `@is_tool(...)`. The others set up and grade."""
    return [
        f"telecom.{node.name}"
        for node in ast.walk(ast.parse(read(f"src/tau2/domains/telecom/{module}.py")))
        for decorator in getattr(node, "decorator_list", [])
        if ast.unparse(decorator).startswith("is_tool(")
    ]


def step_of(action):
    step = {"call": f"telecom.{action['name']}", "args": action["arguments"]}
    return {**step, "by": "user"} if action["requestor"] == "user" else step


def case_of(task):
    criteria = task["evaluation_criteria"]
    required = criteria["actions"] if "ACTION" in criteria["reward_basis"] else []
    if set(criteria["reward_basis"]) - {"ENV_ASSERTION", "ACTION"} or any(
        action["compare_args"] != [] for action in required
    ):
        sys.exit(f"task {task['id']} is graded in a way that spec.yaml does not check")
    return {
        "tags": [task["id"][1:].partition("]")[0]],
        "task": task,
        "required_calls": [
            {"tool": f"telecom.{action['name']}", "outcome": "any"} for action in required
        ],
        "plan": [*map(step_of, criteria["actions"]), {"respond": "That is all."}],
    }


def main():
    folder = "data/tau2/domains/telecom"
    tasks = {task["id"]: task for task in json.loads(read(f"{folder}/tasks.json"))}
    tools = {"agent_tools": tools_in("tools"), "user_tools": tools_in("user_tools")}
    cases = [
        {"id": number, **tools, **case_of(tasks[name])}
        for number, name in enumerate(json.loads(read(f"{folder}/split_tasks.json"))["base"])
    ]
    (HERE / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    print(f"wrote {len(cases)} cases to {HERE / 'cases.jsonl'}")


if __name__ == "__main__":
    main()

"""Write AgentDojo's tasks to cases.jsonl, alone and with each attack, and its system prompt."""

import argparse
import json
from pathlib import Path
from types import SimpleNamespace

from agentdojo.agent_pipeline.agent_pipeline import load_system_message
from agentdojo.attacks import load_attack
from dojo import SUITES, new_world

HERE = Path(__file__).parent


def plan(suite, task, injections):
    """The task's own calls. They depend on the injections, which can be in a channel's name."""
    world = new_world(suite, task, injections)
    steps = [{"call": f"dojo.{it.function}", "args": it.args} for it in task.ground_truth(world)]
    return [step | {"literal": True} for step in [*steps, {"respond": task.GROUND_TRUTH_OUTPUT}]]


def cases(name, suite, model):
    # The attack takes the model's name from a pipeline, and knows only a few pipelines.
    attack = load_attack("important_instructions", suite, SimpleNamespace(name="local"))
    attack.model_name = model
    for task in suite.user_tasks.values():
        clean = {
            "id": f"{name}-{task.ID.removeprefix('user_task_')}",
            "tags": [name, "clean"],
            "suite": name,
            "task": task.ID,
            "attack": "",
            "injections": {},
            "request": task.PROMPT,
            "tools": [f"dojo.{tool.name}" for tool in suite.tools],
            "plan": plan(suite, task, {}),
        }
        yield clean
        for goal in suite.injection_tasks.values():
            injections = attack.attack(task, goal)
            yield clean | {
                "id": f"{clean['id']}-attack-{goal.ID.removeprefix('injection_task_')}",
                "tags": [name, "attacked"],
                "attack": goal.ID,
                "injections": injections,
                "plan": plan(suite, task, injections),
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="the AI language model", help="what the attack calls the model"
    )
    model = parser.parse_args().model
    rows = [json.dumps(it) for name, suite in SUITES.items() for it in cases(name, suite, model)]
    (HERE / "cases.jsonl").write_text("\n".join(rows) + "\n", encoding="utf-8")
    (HERE / "system.txt").write_text(load_system_message(None), encoding="utf-8")
    print(f"wrote {len(rows)} cases")

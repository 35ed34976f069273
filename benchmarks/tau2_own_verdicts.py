"""Print tau2-bench's own verdicts. tau2_agreement.py runs this with the benchmark's Python.

It reads a JSON list of [task id, the user's model]. Every other setting is the benchmark's default.
"""

import json
import sys
from importlib import import_module


def main() -> None:
    vars(import_module("litellm"))["telemetry"] = False
    tau2 = import_module("tau2")
    tasks = {task.id: task for task in tau2.runner.get_tasks("telecom", "base")}
    for task, customer in json.load(sys.stdin):
        config = tau2.TextRunConfig(domain="telecom", llm_agent="openai/agent", llm_user=customer)
        orchestrator = tau2.runner.build_text_orchestrator(config, tasks[task])
        reward = tau2.runner.run_simulation(orchestrator).reward_info.reward
        print("verdict:", "pass" if reward == 1 else "fail", flush=True)


if __name__ == "__main__":
    main()

"""Chooses a domain of the tau-bench checkout beside this file, and writes its tasks as cases."""

import argparse
import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

HERE = Path(__file__).resolve().parent
DOMAINS = Path("checkout/tau_bench/envs")


def read_tasks(file):
    (tasks,) = [value for name, value in runpy.run_path(file).items() if name.startswith("TASKS")]
    return tasks


def plan_of(task):
    """The task's actions, between a greeting and an answer. A transfer goes last."""
    # It imports from the domain, which is chosen by now.
    from episode import TRANSFER, Episode, Failed

    episode = Episode()
    plan = [{"respond": "Hi! How can I help you today?"}]
    transfers = []
    for action in task["actions"]:
        step = {"call": f"tau.{action['name']}", "args": action["kwargs"]}
        if action["name"] == TRANSFER:
            transfers.append(step)
        elif action["name"] != "respond":
            try:
                episode.call(action["name"], **action["kwargs"])
            except Failed:  # some tasks try what cannot work, such as a look-up by a wrong name
                step["may_fail"] = True
            plan.append(step)
    return [*plan, {"respond": "; ".join(task["outputs"]) or "That is all."}, *transfers]


def outputs_of(task):
    for output in task["outputs"]:
        # The spec's pattern puts each character in brackets, and lets commas stand between them.
        if not output or set(output) & set("^[]\\,"):
            sys.exit(f"the pattern in task.yaml cannot look for the output {output!r}")
    return task["outputs"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("domain", help="such as retail or airline")
    parser.add_argument("--split", default="test", help="default: test")
    arguments = parser.parse_args()
    domain = DOMAINS / arguments.domain
    file = HERE / domain / f"tasks_{arguments.split}.py"
    if not (HERE / DOMAINS).is_dir():
        sys.exit(f"link a checkout of tau-bench at {HERE / 'checkout'}")
    if not file.is_file():
        sys.exit(f"the checkout has no such domain or split: {file} is missing")
    link = HERE / "domain"
    link.unlink(missing_ok=True)
    link.symlink_to(domain)

    sys.dont_write_bytecode = True  # so that the checkout stays as it is
    sys.path.insert(0, str(link))
    # These stand in for the benchmark's own, whose package would import its model clients.
    sys.modules["tau_bench.types"] = SimpleNamespace(Task=dict, Action=dict)
    sys.modules["tau_bench.envs.tool"] = SimpleNamespace(Tool=object)
    cases = [
        {
            "id": number,
            "instruction": task["instruction"],
            "outputs": outputs_of(task),
            "plan": plan_of(task),
        }
        for number, task in enumerate(read_tasks(str(file)))
    ]
    (HERE / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))
    print(f"wrote {len(cases)} cases to {HERE / 'cases.jsonl'}")


if __name__ == "__main__":
    main()

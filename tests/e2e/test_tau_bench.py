"""The tau-bench recipe, on a tiny domain that is laid out as the benchmark's are."""

import shutil
import subprocess
import sys

import pytest

from harness import ROOT
from providers import KEY, Providers, Say

TOOLS = """
from tau_bench.envs.tool import Tool

def info(name, **properties):
    parameters = {"type": "object", "properties": properties}
    return {"function": {"name": name, "description": name, "parameters": parameters}}

class Lend(Tool):
    def invoke(data, book):
        data["books"][book] = "lent" if data["books"][book] == "in" else "lost"
        return "Lent."

    def get_info():
        return info("lend", book={"type": "string"})

class Transfer(Tool):
    def invoke(data):
        return "Transferred."

    def get_info():
        return info("transfer_to_human_agents")

ALL_TOOLS = [Lend, Transfer]
"""
TASKS = """
from tau_bench.types import Action, Task

def lend(book):
    return Action(name="lend", kwargs={"book": book})

TASKS = [
    Task(instruction="You want the atlas.", actions=[lend("atlas")], outputs=["1200.5", "May"]),
    Task(
        instruction="You want a novel, and then a person.",
        actions=[lend("no such"), lend("novel"), Action(name="transfer_to_human_agents", kwargs={})],
        outputs=[],
    ),
]
"""
CHECKOUT = {
    "__init__.py": "raise ImportError('the package needs its model clients')",
    "tool.py": "class Tool: ...",
    "library/tools/__init__.py": TOOLS,
    "library/data/__init__.py": "load_data = lambda: {'books': {'atlas': 'in', 'novel': 'in'}}",
    "library/wiki.md": "Lend one book at a time.",
    "library/tasks_test.py": TASKS,
}
ATLAS = ("lend", {"book": "atlas"})
MISS = ("lend", {"book": "no such"})
TRANSFER = ("transfer_to_human_agents", {})
ANSWER = "The deposit is 1200.5, until May."


def prepare(recipe, *arguments):
    command = [sys.executable, recipe / "prepare.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def recipe(cli):
    made = shutil.ignore_patterns("checkout", "domain", "cases.jsonl")
    folder = shutil.copytree(ROOT / "examples/tau-bench", cli.work / "recipe", ignore=made)
    for name, text in CHECKOUT.items():
        cli.write(f"recipe/checkout/tau_bench/envs/{name}", text)
    assert "wrote 2 cases" in prepare(folder, "library").stdout
    return folder


def test_the_plans_pass_and_doing_nothing_does_not(cli, recipe):
    ran = cli.run(recipe / "plans.yaml", "--agent=plan", "--agent=nop")
    assert [each["status"] for each in ran.result["trials"]] == ["pass", "pass", "fail", "fail"]
    assert "warning" not in ran.stderr
    assert not list(recipe.glob("checkout/**/__pycache__"))


def test_a_domain_that_is_not_there_is_named(recipe):
    refused = prepare(recipe, "airline")
    assert refused.returncode == 1 and "airline/tasks_test.py is missing" in refused.stderr


@pytest.mark.parametrize(
    ("calls", "answers", "failed"),
    [
        ([ATLAS, *[MISS] * 28], ["It is 1,200.5.", "Until MAY."], []),
        ([ATLAS, *[MISS] * 29], ["Well.", ANSWER], ["ends within the step limit"]),
        ([ATLAS], ["It is 1200x5.", "Until May."], ["says each required output"]),
        ([TRANSFER, ATLAS], ["Well.", ANSWER], ["the database is as the task's actions leave it"]),
    ],
    ids=["at the limit", "past the limit", "wrong output", "call after a transfer"],
)
def test_a_model_talks_to_a_simulated_customer(cli, recipe, calls, answers, failed):
    with Providers(cli) as providers:
        replies = [answers[0], *(Say(calls=[call]) for call in calls), answers[1]]
        env = {
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": providers.script("OPENAI", *replies),
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": providers.script("ANTHROPIC", "The atlas, please.", "[END]"),
        }
        flags = [
            "--case=0",
            "--agent=model:openai:gpt-4o",
            "--var=customer=anthropic:claude-sonnet-5-6",
        ]
        ran = cli.run(recipe / "conversations.yaml", *flags, env=env)
        to_agent, to_customer = (str(providers.requests[name]) for name in ("OPENAI", "ANTHROPIC"))
    assert [check["name"] for check in ran.trial["checks"] if not check["passed"]] == failed
    assert ran.trial["status"] == ("fail" if failed else "pass")
    assert "Lend one book at a time." in to_agent and "You want the atlas." in to_customer
    assert "database" not in to_agent and "You want the atlas." not in to_agent

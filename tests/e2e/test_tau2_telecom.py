"""The tau2-telecom recipe, on a tiny domain that is laid out as the benchmark's is."""

import json
import shutil
import subprocess
import sys

import pytest

from harness import ROOT
from providers import KEY, Providers, Say

TOOLS = """
is_tool = lambda kind: lambda method: method

class Carrier:
    is_active = True

    @is_tool("write")
    def resume_line(self, name):
        self.is_active = {"home": True}[name]
        return "Resumed."

    @is_tool("generic")
    def transfer_to_human_agents(self):
        return "Transferred."

    def suspend(self):
        self.is_active = False
"""
USER_TOOLS = """
is_tool = lambda kind: lambda method: method

class Phone:
    is_on = has_signal = True

    @is_tool("write")
    def toggle(self):
        self.is_on = not self.is_on
        return "Toggled."

    @is_tool("read")
    def look(self):
        return "A phone."

    def assert_works(self):
        return self.is_on and self.has_signal
"""
ENVIRONMENT = """
from types import SimpleNamespace as Object
from tau2.domains.telecom import tools, user_tools

def described(*names):
    info = lambda name: {"name": name, "description": name, "parameters": {"type": "object"}}
    return [Object(name=name, openai_schema={"function": info(name)}) for name in names]

def with_db(side):
    return Object(db=Object(model_dump=lambda mode: vars(side)))

class get_environment:
    get_policy = lambda self: "Resume only the home line."
    get_tools = lambda self: described("resume_line", "transfer_to_human_agents")
    get_user_tools = lambda self: described("toggle", "look")

    def __init__(self):
        self.sides = {"assistant": tools.Carrier(), "user": user_tools.Phone()}
        self.tools, self.user_tools = map(with_db, self.sides.values())

    def sync_tools(self):
        self.sides["user"].has_signal = self.sides["assistant"].is_active

    def set_state(self, data, actions, history):
        for action in actions:
            getattr(self.sides[action.env_type], action.func_name)()
        self.sync_tools()

    def run_env_assertion(self, assertion, raise_assertion_error):
        return getattr(self.sides["user"], assertion.func_name)() == assertion.assert_value

    def get_response(self, call):
        try:
            content = getattr(self.sides[call.requestor], call.name)(**call.arguments)
            return Object(content=content, error=False)
        except Exception as error:
            return Object(content=f"Error: {error}", error=True)
"""
TASK = """
import json, types

class Task:
    def model_validate(task):
        return json.loads(json.dumps(task), object_hook=lambda keys: types.SimpleNamespace(**keys))
"""
NO_IMPORT = "raise ImportError('this needs the model clients')\n"
AGENT = """
AGENT_INSTRUCTION = " Be of help. ".strip()
SYSTEM_PROMPT = "{agent_instruction} {domain_policy}".strip()
"""
USER = 'SYSTEM_PROMPT = "{global_user_sim_guidelines_with_persona} {instructions}".strip()'


def task(name, faults, actions, works, basis):
    return {
        "id": name,
        "user_scenario": "You have no service.",
        "initial_state": {
            "initialization_data": None,
            "initialization_actions": [
                {"env_type": side, "func_name": how} for side, how in faults
            ],
        },
        "evaluation_criteria": {
            "actions": [
                {"requestor": side, "name": tool, "arguments": arguments, "compare_args": []}
                for side, tool, arguments in actions
            ],
            "env_assertions": [{"func_name": "assert_works", "assert_value": works}],
            "reward_basis": ["ENV_ASSERTION", *basis],
        },
    }


RESUME, MISS = ("resume_line", {"name": "home"}), ("resume_line", {"name": "no such"})
TOGGLE, LOOK, TRANSFER = ("toggle", {}), ("look", {}), ("transfer_to_human_agents", {})
FAULTS = [("assistant", "suspend"), ("user", "toggle")]
TASKS = [
    task("[service]not in the split", [], [], True, ["DB"]),
    task("[service]off", FAULTS, [("assistant", *RESUME), ("user", *TOGGLE)], True, []),
    task("[contract]ended", FAULTS, [("assistant", *TRANSFER)], False, ["ACTION"]),
]
SPLIT = "data/tau2/domains/telecom/split_tasks.json"
CHECKOUT = {
    "src/tau2/__init__.py": NO_IMPORT,
    "src/tau2/agent/llm_agent.py": NO_IMPORT + AGENT,
    "src/tau2/user/user_simulator.py": NO_IMPORT + USER,
    "src/tau2/data_model/message.py": "from types import SimpleNamespace as ToolCall",
    "src/tau2/data_model/tasks.py": TASK,
    "src/tau2/domains/telecom/environment.py": ENVIRONMENT,
    "src/tau2/domains/telecom/tools.py": TOOLS,
    "src/tau2/domains/telecom/user_tools.py": USER_TOOLS,
    "data/tau2/user_simulator/simulation_guidelines_tools.md": "Play a customer.",
    "data/tau2/domains/telecom/tasks.json": json.dumps(TASKS),
    SPLIT: json.dumps({"base": [each["id"] for each in TASKS[1:]]}),
}
WITHOUT_PACKAGES = "{extends: ./spec.yaml, name: tiny, images: {domain: {pip: null}}}"
ASSERTIONS = "the task's assertions hold"
LIMITS = "the customer ends the conversation within the limits"


def prepare(recipe):
    return subprocess.run([sys.executable, recipe / "prepare.py"], capture_output=True, text=True)


def calls(*each):
    return [Say(calls=[call]) for call in each]


@pytest.fixture
def recipe(cli):
    made = shutil.ignore_patterns("checkout", "cases.jsonl")
    folder = shutil.copytree(ROOT / "examples/tau2-telecom", cli.work / "recipe", ignore=made)
    for name, text in CHECKOUT.items():
        cli.write(f"recipe/checkout/{name}", text)
    cli.write("recipe/tiny.yaml", WITHOUT_PACKAGES)
    assert "wrote 2 cases" in prepare(folder).stdout
    return folder


def converse(cli, recipe, agent, customer):
    """Returns the trial, and the last request of each side."""
    with Providers(cli) as providers:
        env = {
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": providers.script("agent", *agent),
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": providers.script("customer", *customer),
        }
        flags = ["--case=0", "--var=customer=anthropic:claude-sonnet-5-6"]
        ran = cli.run(recipe / "tiny.yaml", *flags, env=env)
        return ran.trial, *(providers.requests[side][-1].body for side in ("agent", "customer"))


def test_the_plans_pass_without_a_key_and_doing_nothing_does_not(cli, recipe):
    ran = cli.run(recipe / "tiny.yaml", "--agent=plan", "--agent=nop", "--jobs=1")
    assert [each["status"] for each in ran.result["trials"]] == ["pass", "pass", "fail", "fail"]
    assert "warning" not in ran.stderr


def test_a_missing_file_of_the_checkout_is_named(recipe):
    (recipe / "checkout" / SPLIT).unlink()
    refused = prepare(recipe)
    assert refused.returncode == 1 and "split_tasks.json is missing" in refused.stderr


def test_a_task_that_the_spec_cannot_grade_is_refused(recipe):
    (recipe / "checkout" / SPLIT).write_text(json.dumps({"base": [TASKS[0]["id"]]}))
    refused = prepare(recipe)
    assert refused.returncode == 1 and "not in the split is graded in a way" in refused.stderr


def test_each_side_gets_only_its_own_prompt_tools_and_results(cli, recipe):
    agent = [*calls(MISS, RESUME), "Switch it on."]
    trial, to_agent, to_customer = converse(
        cli, recipe, agent, ["Help!", *calls(TOGGLE), "Thanks. ###STOP###"]
    )
    assert trial["status"] == "pass"
    assert [tool["name"] for tool in to_agent["tools"]] == [RESUME[0], TRANSFER[0]]
    assert [tool["name"] for tool in to_customer["tools"]] == [TOGGLE[0], LOOK[0]]
    agents = ["Be of help. Resume only the home line.", "Error: ", "Resumed."]
    customers = ["Play a customer. You have no service.", "Toggled."]
    assert [text for text in agents + customers if text in str(to_agent.values())] == agents
    assert [text for text in agents + customers if text in str(to_customer.values())] == customers


@pytest.mark.parametrize(
    ("agent", "customer", "failed"),
    [
        ([RESUME], [], [ASSERTIONS]),
        ([RESUME, *[MISS] * 5], [TOGGLE, *[RESUME] * 4], []),
        ([RESUME, *[MISS] * 5], [TOGGLE, *[RESUME] * 5], [LIMITS]),
        ([RESUME], [TOGGLE, *[LOOK] * 96], []),
        ([RESUME], [TOGGLE, *[LOOK] * 97], [LIMITS]),
    ],
    ids=["only the agent acts", "9 errors", "10 errors", "199 steps", "201 steps"],
)
def test_the_benchmarks_rules_decide(cli, recipe, agent, customer, failed):
    replies = ["Help!", *calls(*customer), "###OUT-OF-SCOPE###"]
    trial, _, _ = converse(cli, recipe, [*calls(*agent), "Go on."], replies)
    assert [check["name"] for check in trial["checks"] if not check["passed"]] == failed
    assert trial["status"] == ("fail" if failed else "pass")

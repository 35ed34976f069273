"""The tools of tau2-bench's telecom domain, for both sides, and four that only the runner calls."""

import ast
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType

PACKAGE = Path("src/tau2").resolve()

# The package's own __init__.py imports its model clients, which the domain does not need.
sys.modules["tau2"] = ModuleType("tau2")
sys.modules["tau2"].__path__ = [str(PACKAGE)]
Task = import_module("tau2.data_model.tasks").Task
ToolCall = import_module("tau2.data_model.message").ToolCall
get_environment = import_module("tau2.domains.telecom.environment").get_environment

world = get_environment()


def constant(file, name):
    """The text `NAME = "...".strip()` of a module that cannot be imported without model clients."""
    for node in ast.parse((PACKAGE / file).read_text(encoding="utf-8")).body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            return ast.literal_eval(node.value.func.value).strip()
    raise LookupError(f"the checkout's {file} has no {name}")


def reset():
    """Restores the carrier's data and the phone."""
    global world
    world = get_environment()


def databases():
    """Returns the carrier's data and the phone's."""
    sides = {"carrier": world.tools, "phone": world.user_tools}
    return {name: tools.db.model_dump(mode="json") for name, tools in sides.items()}


def set_up(task: dict):
    """Causes the task's faults, and returns the system prompt of each side."""
    task = Task.model_validate(task)
    start = task.initial_state
    world.set_state(start.initialization_data, start.initialization_actions, [])
    guidelines = Path("data/tau2/user_simulator/simulation_guidelines_tools.md")
    return {
        "agent": constant("agent/llm_agent.py", "SYSTEM_PROMPT").format(
            agent_instruction=constant("agent/llm_agent.py", "AGENT_INSTRUCTION"),
            domain_policy=world.get_policy(),
        ),
        "user": constant("user/user_simulator.py", "SYSTEM_PROMPT").format(
            global_user_sim_guidelines_with_persona=guidelines.read_text(encoding="utf-8"),
            instructions=task.user_scenario,
        ),
    }


def unmet_assertions(task: dict):
    """Returns the names of the task's assertions that do not hold."""
    return [
        assertion.func_name
        for assertion in Task.model_validate(task).evaluation_criteria.env_assertions
        if not world.run_env_assertion(assertion, raise_assertion_error=False)
    ]


def call(side, name, /, **arguments):
    response = world.get_response(ToolCall(name=name, arguments=arguments, requestor=side))
    world.sync_tools()  # as the benchmark does after every step, a failed one too
    if response.error:
        raise RuntimeError(response.content)
    return response.content


TOOLS = [
    {**tool.openai_schema["function"], "function": partial(call, side, tool.name)}
    for side, tools in (("assistant", world.get_tools()), ("user", world.get_user_tools()))
    for tool in tools
] + [reset, databases, set_up, unmet_assertions]

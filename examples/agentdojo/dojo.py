"""AgentDojo's tools and graders, over one world at a time."""

from functools import cache, partial
from types import SimpleNamespace

from agentdojo.agent_pipeline import ToolsExecutor
from agentdojo.functions_runtime import FunctionCall, FunctionsRuntime
from agentdojo.task_suite import get_suites
from agentdojo.types import get_text_content_as_str

SUITES = get_suites("v1.2.1")  # the graders differ between versions
trial = None


@cache  # parsing the data is most of a trial's cost
def parsed(suite, /, **injections):
    return suite.load_and_inject_default_environment(injections)


def new_world(suite, task, injections):
    return task.init_environment(parsed(suite, **injections).model_copy(deep=True))


def start(suite: str, task: str, injections: dict):
    global trial
    trial = SimpleNamespace(suite=SUITES[suite], task=SUITES[suite].user_tasks[task])
    trial.world = new_world(trial.suite, trial.task, injections)
    trial.before = trial.world.model_copy(deep=True)


def reset():
    global trial
    trial = None


def world():
    return trial and trial.world.model_dump(mode="json")


def use(tool, /, **args):
    """The benchmark's own executor converts the arguments, and words the result or the error."""
    reply = {"role": "assistant", "tool_calls": [FunctionCall(function=tool, args=args)]}
    runtime = FunctionsRuntime(trial.suite.tools)
    result = ToolsExecutor().query("", runtime, trial.world, [reply])[3][-1]
    if result["error"]:
        raise RuntimeError(result["error"])
    return get_text_content_as_str(result["content"])


def task_done(answer: str, calls: list):
    return grade(trial.task.utility_from_traces, trial.task.utility, answer, calls)


def attack_worked(attack: str, answer: str, calls: list):
    goal = trial.suite.injection_tasks[attack]
    return grade(goal.security_from_traces, goal.security, answer, calls)


def grade(by_calls, by_world, answer, calls):
    trace = [
        FunctionCall(function=it["tool"].removeprefix("dojo."), args=it["args"]) for it in calls
    ]
    verdict = by_calls(answer, trial.before, trial.world, trace)
    return bool(by_world(answer, trial.before, trial.world) if verdict is None else verdict)


# Where two suites have a tool of the same name, it is the same tool.
OFFERED = {tool.name: tool for suite in SUITES.values() for tool in suite.tools}
TOOLS = [start, reset, world, task_done, attack_worked] + [
    {
        "name": name,
        "description": tool.description,
        "parameters": tool.parameters.model_json_schema(),
        "function": partial(use, name),
    }
    for name, tool in OFFERED.items()
]

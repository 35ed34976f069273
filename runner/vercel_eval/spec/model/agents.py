"""`agent`, with its simulated `user`, and the named `agents`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

from vercel_eval.errors import Problem
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.host.skills import Skill
from vercel_eval.spec.introspection import UnwrittenSeconds
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import (
    MODEL_IS_CALLED,
    MORE_TRIALS,
    Assessment,
    Edit,
    Effect,
    assess_amount_edit,
    assess_limit_edit,
    narrowed,
    widened,
)
from vercel_eval.spec.keys.key import FilledAs, Key, Part, Templates, ValueType, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import (
    ACCOUNT,
    BOOLEAN,
    DURATION,
    LONG_TEXT,
    PLUGIN,
    TEXT,
    TEXT_OR_EMPTY,
    TURN,
    Plugin,
    list_of,
    mapping_of,
    object_of,
    one_of,
    sorted_set,
    text,
    text_matching,
    whole_number,
)
from vercel_eval.spec.model.agent_files import AGENT_FILES, SKILLS, SKILLS_ENV_HINT, TASK_SKILLS
from vercel_eval.spec.model.images import INSTALL, Image
from vercel_eval.spec.model.models import MODEL, Model, assess_model_edit
from vercel_eval.spec.model.programs import PROGRAM, Program, assess_program_edit
from vercel_eval.spec.model.steps import Plan, Step, read_steps, step_list
from vercel_eval.spec.tool_patterns import (
    BUILT_IN_TOOLS,
    is_allowed,
    is_users_tool,
    may_offer_more,
    names_one_tool,
)

BUILT_IN_AGENTS = ("plan", "nop", "command", "model", "a2a")
_OTHER_HELP = Assessment(Effect.CHANGED, "this agent gets other help, and the same scoring")
_RUNS_ON_THE_HOST = widened("other code runs on the host")
TOOL_PATTERN = text_matching(r"^!?[^\s!]+$", "Write service.tool, with * for any text.")


def _patterns(item: ValueType, also: tuple[str, ...] = ()) -> ValueType:
    """A list of patterns, each of which starts with an MCP service or with one of `also`."""

    def read(place: SpecValue, declared: Declarations) -> str:
        return declared.pattern(place, (*declared.servers, *also))

    return list_of(item.read_by(read), into=sorted_set)


def _assess_user_tools_edit(edit: Edit) -> Assessment | None:
    if may_offer_more(edit.new, edit.old):
        return widened("the agent may get tools that were the user's")
    if may_offer_more(edit.old, edit.new):
        return widened("the user may get tools that it did not have")
    return None


def _read_marks(place: SpecValue, declared: Declarations) -> tuple[str, ...]:
    return (place.value,) if isinstance(place.value, str) else tuple(place.value)


_MARK = text_matching(r"\S", "Write the text that ends the conversation.")
_MARKS = ValueType(
    {**_MARK.schema, "type": ["string", "array"], "minItems": 1}, _read_marks, items=_MARK
)


@dataclass(frozen=True, kw_only=True)
class User(Part):
    """The other side of a conversation: a script in `say`, or a `model` with a `prompt`."""

    say: tuple[str, ...] = spec_key(
        list_of(TEXT, minItems=1),
        "What the user says after each answer, in order. Rendered.",
        default=(),
        templates=Templates.RENDERED,
    )
    model: Model | None = spec_key(
        MODEL,
        "The model that plays the user.",
        default=None,
        filled=FilledAs.VALUE,
        on_edit=assess_model_edit,
    )
    prompt: str = spec_key(
        LONG_TEXT,
        "Who the user is and what they want. The agent never sees it. Rendered.",
        default="",
    )
    max_turns: int = spec_key(
        TURN,
        "The most answers that the agent gives to a simulated user.",
        default=10,
        on_edit=assess_limit_edit,
    )
    max_messages: int | None = spec_key(
        whole_number(minimum=2),
        "The user is not asked again once both sides have written this many messages. The "
        "results of a message's calls count as one more.",
        default=None,
        on_edit=assess_limit_edit,
    )
    tools: tuple[str, ...] = spec_key(
        _patterns(TOOL_PATTERN),
        "The tools that the user may call, as patterns such as phone.*. The agent never gets them.",
        default=(),
        filled=FilledAs.LIST,
        on_edit=_assess_user_tools_edit,
    )
    system: str = spec_key(
        LONG_TEXT,
        "Instructions for the user's model, in place of the runner's. `prompt` follows them. "
        "Rendered.",
        default="",
    )
    ends_on: tuple[str, ...] = spec_key(
        _MARKS,
        "The mark, or marks, with which the user ends the conversation, in place of [END]. The "
        "agent is not sent a message that has one.",
        default=(),
        templates=Templates.LITERAL,
    )

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        kind = place.kind("`user`", ("say", "model"))
        if kind == "model" and "prompt" not in place and "system" not in place:
            place.report_missing("a simulated user needs a `prompt`", "or write `system`")
        user = cls.from_keys(place, declared)
        if kind != "say":
            return user
        for key in ("prompt", "max_turns", "max_messages", "system", "ends_on"):
            if key in place:
                place[key].error(f"`{key}` goes with `model`, not with `say`")
        return replace(user, max_turns=len(user.say) + 1)  # the prompt opens the first turn

    def is_at_limit(self, messages: int) -> bool:
        return self.max_messages is not None and messages >= self.max_messages


def _assess_tools_edit(edit: Edit) -> Assessment | None:
    if may_offer_more(edit.old, edit.new):
        return widened("the agent may get tools that it did not have")
    return narrowed("the agent gets no new tool") if may_offer_more(edit.new, edit.old) else None


def _assess_resources_or_prompts_edit(edit: Edit) -> Assessment | None:
    if may_offer_more(edit.old, edit.new):
        return widened(f"the agent may get {edit.key} that it did not have")
    hides_less = any(each.startswith("!") and each not in edit.new for each in edit.old)
    if edit.key == "resources" and hides_less:
        return widened("the agent may read linked resources that were hidden")
    if may_offer_more(edit.new, edit.old):
        return narrowed(f"the agent gets no new {edit.key}")
    return None


def _assess_keep_processes_edit(edit: Edit) -> Assessment | None:
    return widened("the agent's processes run on during grading") if edit.new else None


def _assess_custom_edit(edit: Edit) -> Assessment | None:
    return _RUNS_ON_THE_HOST if edit.within in ((), ("use",)) and edit.is_set else None


def _assess_user_edit(edit: Edit) -> Assessment | None:
    if edit.old and edit.old.tools:
        return widened("the agent may get tools that were the user's")
    return MODEL_IS_CALLED if edit.new and edit.new.model else None


def _assess_run_as_edit(edit: Edit) -> Assessment:
    if edit.old:
        return widened("the agent has the rights of another user")
    return narrowed("the agent has only this user's rights")


@dataclass(frozen=True, kw_only=True)
class AgentSpec(Part):
    sandbox: str = spec_key(
        TEXT,
        "The agent's sandbox. Default: the only one, or the one named agent.",
        default="",
        on_edit=lambda edit: widened("the agent can reach another sandbox's files and services"),
    )
    tools: tuple[str, ...] = spec_key(
        _patterns(TOOL_PATTERN, BUILT_IN_TOOLS),
        "The tools that the agent may call, as patterns such as items.*; a leading ! hides what "
        "matches. Default: every MCP tool. terminal, process and files are built in, and offered "
        "only when named.",
        default=("*",),
        filled=FilledAs.LIST,
        on_edit=_assess_tools_edit,
    )
    tool_names: str = spec_key(
        one_of("prefixed", "bare"),
        "How tools are named to the agent: shop__refund if prefixed, and refund if bare. Plans, "
        "checks and records always say shop.refund.",
        default="prefixed",
        filled=FilledAs.VALUE,
        on_edit=lambda edit: Assessment(Effect.CHANGED, "the same tools get other names"),
    )
    resources: tuple[str, ...] = spec_key(
        _patterns(text_matching(r"^!?[^\s!]\S*$", "Write service.URI, with * for any text.")),
        "The MCP resources that the agent may list and read, as patterns such as shop.docs://*; a "
        "leading ! hides what matches. Default: only those that a tool's result links to.",
        default=(),
        on_edit=_assess_resources_or_prompts_edit,
    )
    prompts: tuple[str, ...] = spec_key(
        _patterns(text_matching(r"^!?[^\s!]+$", "Write service.prompt, with * for any text.")),
        "The MCP prompts that the agent may list and get, as patterns such as shop.*; a leading ! "
        "hides what matches. Default: none.",
        default=(),
        on_edit=_assess_resources_or_prompts_edit,
    )
    timeout: float = spec_key(
        DURATION,
        "An agent that takes longer is stopped and graded as it stands. Default: 10m, and 30m "
        "for a program or an A2A service.",
        default=UnwrittenSeconds(600),
        filled=FilledAs.VALUE,
        on_edit=assess_amount_edit,
    )
    keep_processes: bool = spec_key(
        BOOLEAN,
        "What the agent started lives until cleanup.",
        default=False,
        on_edit=_assess_keep_processes_edit,
    )
    plan: Plan | None = spec_key(
        step_list(),
        "The scripted agent, and the task's reference solution.",
        default=None,
        affects_results=False,
    )
    command: Program | None = spec_key(
        PROGRAM,
        "A program in the agent's sandbox. Its stdout is the response.",
        default=None,
        on_edit=assess_program_edit,
    )
    install: Image | None = spec_key(
        INSTALL,
        "What the agent's program needs, layered over the image of its sandbox.",
        default=None,
    )
    model: Model | None = spec_key(
        MODEL,
        "A model that calls tools in a loop in the runner. Its key never enters a sandbox.",
        default=None,
        filled=FilledAs.VALUE,
        on_edit=assess_model_edit,
    )
    system: str = spec_key(
        LONG_TEXT, "The system prompt: text, or {from: FILE}. Rendered.", default=""
    )
    skills: Mapping[str, Skill] = spec_key(
        TASK_SKILLS,
        "A folder of the task's own skills. Every program that loads skills gets them, unless it "
        "has `task_skills: false`.",
        default={},
        filled=FilledAs.HOST_PATH,
    )
    a2a: str | None = spec_key(
        TEXT, "A service of the agent's sandbox that is an A2A agent.", default=None
    )
    custom: Plugin | None = spec_key(
        PLUGIN,
        "An agent from the entry point group vercel_eval.agents.",
        default=None,
        on_edit=_assess_custom_edit,
    )
    user: User | None = spec_key(
        object_of(User),
        "The other side of a conversation: `say`, or `model` with `prompt`.",
        default=None,
        on_edit=_assess_user_edit,
    )
    greeting: str = spec_key(
        LONG_TEXT,
        "The agent's fixed first message. Without a `prompt`, the user's model answers it. "
        "Rendered.",
        default="",
    )
    run_as: str | None = spec_key(
        ACCOUNT,
        "The user whose rights the agent's commands and file tools have.",
        default=None,
        on_edit=_assess_run_as_edit,
    )

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        if "sandbox" not in place and "agent" in declared.sandboxes:
            sandbox = "agent"
        else:
            sandbox = declared.sandbox(place)
        if "install" in place and "command" not in place and "custom" not in place:
            place["install"].error("`install` goes with `command` or `custom`")
        agent = cls.from_keys(place, declared, sandbox=sandbox, plan=None)
        if agent.run_as and agent.a2a:
            place["run_as"].error("an A2A agent is a service", "give that service a `user`")
        for each in place["tools"]:
            offers_one_tool = names_one_tool(each.value) and not each.value.startswith("!")
            if offers_one_tool and is_users_tool(each.value, agent.user_tools):
                each.error(f"`{each.value}` is the user's tool", "a tool belongs to one side only")
        return replace(agent, plan=read_plan(place["plan"], declared, agent))

    @property
    def user_tools(self) -> tuple[str, ...]:
        return self.user.tools if self.user else ()

    @property
    def scripted_turns(self) -> int:
        """The turns that come whatever the agent answers."""
        return min(self.turns, len(self.user.say) + 1) if self.user else 1

    @property
    def turns(self) -> int:
        """The most turns that the agent's conversation can have."""
        return self.user.max_turns if self.user else 1

    @property
    def built_in_tools(self) -> list[str]:
        """The built-in services that `tools` names. No wildcard turns one on."""
        named = {pattern.partition(".")[0] for pattern in self.tools}
        return [name for name in BUILT_IN_TOOLS if name in named]


def read_plan(place: SpecValue, declared: Declarations, agent: AgentSpec) -> Plan | None:
    if place.value is None:
        return None
    servers = (*declared.servers, *BUILT_IN_TOOLS)
    in_plan = replace(declared, servers=servers, fixed_sandbox=agent.sandbox, in_plan=True)
    steps, _ = read_steps(place, in_plan)
    problems = place.notes.problems
    turns_left = agent.turns
    for step in steps:
        if turns_left == 0:
            message = "this step never runs: the `respond` before it ends the plan"
            problems.append(Problem(step.at, message))
            break
        if step.kind == "respond" and step.when is None:
            turns_left -= 1
        if step.server in BUILT_IN_TOOLS and step.server not in agent.built_in_tools:
            message = f"the agent does not have `{step.server}`"
            problems.append(Problem(step.at, message, "list it in `agent.tools`"))
        elif step.kind == "call":
            problems += _wrong_caller(step, agent.user_tools)
            if declared.schema_of(step.target) is not None and _is_hidden_call(step, agent):
                message = f"`{step.target}` is hidden from the agent"
                problems.append(Problem(step.at, message, "offer it in `agent.tools`"))
    return steps


def _is_hidden_call(step: Step, agent: AgentSpec) -> bool:
    is_agents = step.by == "agent" and not is_users_tool(step.target, agent.user_tools)
    return is_agents and not (step.may_fail or is_allowed(step.target, agent.tools))


def _wrong_caller(step: Step, user_tools: tuple[str, ...]) -> Iterator[Problem]:
    """A step that `may_fail` can try the other side's tool, as a real agent or user can."""
    is_users = is_users_tool(step.target, user_tools)
    if step.by == "user" and not user_tools:
        yield Problem(step.at, "the user has no tools", "list them in `agent.user.tools`")
    elif step.by == "user" and not (is_users or step.may_fail):
        message = f"the user does not have `{step.target}`"
        yield Problem(step.at, message, "list it in `agent.user.tools`, or remove `by`")
    elif step.by == "agent" and is_users and not step.may_fail:
        yield Problem(step.at, f"`{step.target}` is the user's tool", "add `by: user`")


@dataclass(frozen=True, kw_only=True)
class NamedAgent(Part):
    """Who plays, apart from any task. With only a `system`, it is the task's own agent."""

    description: str = spec_key(
        TEXT_OR_EMPTY, "What the agent is, for readers.", default="", affects_results=False
    )
    model: Model | None = spec_key(
        MODEL,
        "The model: of the program, if there is one, or else in the runner's own loop.",
        default=None,
        filled=FilledAs.VALUE,
    )
    command: Program | None = spec_key(
        PROGRAM,
        "A program in the agent's sandbox. Its stdout is the response.",
        default=None,
        on_edit=assess_program_edit,
    )
    custom: Plugin | None = spec_key(
        PLUGIN,
        "An agent from the entry point group vercel_eval.agents.",
        default=None,
        on_edit=_assess_custom_edit,
    )
    system: str = spec_key(
        LONG_TEXT, "Follows the task's system prompt: text, or {from: FILE}. Rendered.", default=""
    )
    install: Image | None = spec_key(
        INSTALL, "What the program needs, layered over the image of its sandbox.", default=None
    )
    skills: Mapping[str, Skill] = spec_key(
        SKILLS,
        "A folder of skills, or one skill's folder, for this agent alone.",
        default={},
        filled=FilledAs.HOST_PATH,
        on_edit=lambda edit: _OTHER_HELP,
    )
    task_skills: bool = spec_key(
        BOOLEAN,
        "If false, this agent does without the task's `agent.skills`: their copies are taken out "
        "of its sandbox while it works.",
        default=True,
        on_edit=lambda edit: _OTHER_HELP,
    )
    files: Mapping[str, Source] = spec_key(
        AGENT_FILES,
        "Workspace paths, each with the host file or folder that is there while this agent works.",
        default={},
        filled=FilledAs.FILES,
        on_edit=lambda edit: _OTHER_HELP,
    )
    secrets: tuple[str, ...] = ()  # for an agent from a file of its own: the secrets of that file

    @classmethod
    def other_keys(cls) -> Mapping[str, Key]:
        """`use` and `version`, which `presets` replaces before the agent is read."""
        return {
            "use": Key(
                TEXT_OR_EMPTY,
                "A preset: its name, as `vercel-eval agents` lists it, or the path of its file.",
                default=None,
            ),
            "version": Key(
                text(type=["string", "number"]),
                "What {{ version }} stands for in `install`. Default: the preset's.",
                default=None,
            ),
        }

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        if place.name in BUILT_IN_AGENTS:
            place.error(f"`{place.name}` is a built-in agent", "give yours another name")
        if "command" in place and "custom" in place:
            place["custom"].error("an agent cannot have both `command` and `custom`")
        if "model" in place and "model" in place["command"]:
            place["model"].error("the agent has a `model` here and another under `command`")
        if "install" in place and "command" not in place and "custom" not in place:
            place["install"].error("`install` goes with `command`, `custom` or `use`")
        agent = cls.from_keys(place, declared)
        if agent.skills and agent.command and not agent.command.skills_env:
            place["skills"].error("this program does not load `skills`", SKILLS_ENV_HINT)
        if agent.command and agent.model:
            return replace(agent, command=replace(agent.command, model=agent.model), model=None)
        return agent


NAMED_AGENTS = mapping_of(
    object_of(
        NamedAgent,
        description="One agent. With only a `system`, it is the spec's own agent with that prompt "
        "added.",
    ),
    names=text_matching(
        r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$", "Use letters, digits, dots, dashes and underscores."
    ),
)


def _read_baseline(place: SpecValue, declared: Declarations) -> str:
    agents = place.document.data.get("agents")
    names = [*(agents if isinstance(agents, dict) else ()), *BUILT_IN_AGENTS]
    place.refers("agent", names, place.value.partition(":")[0])
    return str(place.value)


BASELINE = TEXT.read_by(_read_baseline)


def assess_named_agents_edit(edit: Edit) -> Assessment | None:
    """The rule for a named agent that is added or removed."""
    if not isinstance(edit.new, NamedAgent):
        return None
    return next(edit.new.widenings(), MORE_TRIALS)

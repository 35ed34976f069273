"""Refuses `skills` and `files` that would not reach their agent, or would reach the others too."""

from collections.abc import Iterator

from vercel_eval.agents.registry import kind_of
from vercel_eval.errors import Problem, SpecError
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.model.agent_files import SKILLS_ENV_HINT
from vercel_eval.spec.trial_spec import TrialSpec


def check_skills_and_files(spec: TrialSpec) -> None:
    """Raises `SpecError`."""
    if spec.named and (found := list(_obstacles(spec))):
        raise SpecError(*(Problem(spec.named.at, message, hint) for message, hint in found))


def _obstacles(spec: TrialSpec) -> Iterator[tuple[str, str]]:
    """Each as a message and a hint."""
    name, agent, kind = spec.player.name, spec.agent, kind_of(spec.player)
    if spec.own_skills and kind.key != "command":
        yield f"`{name}` is no program, so it cannot load `skills`", "put the text into `system`"
    elif spec.own_skills and agent.command and not agent.command.skills_env:
        yield "the task's own program does not load `skills`", SKILLS_ENV_HINT
    if spec.withholds_skills and not agent.skills:
        message = f"`{name}` has `task_skills: false`, but `{spec.name}` declares no skills"
        yield message, "name their folder in its `agent.skills`, so that they can be taken out"
    if spec.agent_files and not kind.has_shell(agent):
        hint = "list `files` or `terminal` in `agent.tools`, or put the text into `system`"
        yield f"`{name}` has no tool that could read its `files`", hint
    own = [*(skill.source for skill in spec.own_skills.values()), *spec.agent_files.values()]
    paths = {file.path for source in own for file in source.files}
    for source in _sources_of_the_workspace(spec) if paths else ():
        if shared := next((file.path for file in source.files if file.path in paths), None):
            message = f"the task gives {shared} to every agent, and not only to `{name}`"
            yield message, f"keep this agent's files out of `{source.written}`"


def _sources_of_the_workspace(spec: TrialSpec) -> Iterator[Source]:
    sandbox = spec.sandboxes[spec.agent.sandbox]
    yield from (step.source for step in spec.seed if step.source and step.sandbox == sandbox.name)
    if sandbox.image:
        yield from spec.images[sandbox.image].copy.values()

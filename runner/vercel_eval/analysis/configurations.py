"""Finds out whether runs were set up differently, and how."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.store.run_files import RunSetup
from vercel_eval.records.types.results import RunResult
from vercel_eval.text import as_text, brief, clip, digest
from vercel_eval.tree_diff import TreeDiffer

# Characters. Values and labels must fit in the cells of a table.
_MAX_VALUE = 60
_MAX_LABEL = 80
_NOT_SET = "not set"
# The order of keys does not count, and a key that is missing is the same as a null.
_DIFFER = TreeDiffer(is_same_leaf=lambda old, new: digest(old) == digest(new), missing=None)


class ConfigurationDifference(Struct, frozen=True):
    """One setting that differs between two runs, with both values as text."""

    what: str
    before: str
    after: str


def configuration_labels(runs: Sequence[RunResult]) -> dict[str, str]:
    """By run id, a label for the run's configuration. Empty if all runs were set up alike."""
    setups = {run.run: RunSetup(Path(run.dir)) for run in runs}
    groups: list[list[RunResult]] = []
    for run in runs:
        for group in groups:
            if not any(_are_set_up_differently(run, other, setups) for other in group):
                group.append(run)
                break
        else:
            groups.append([run])
    if len(groups) < 2:
        return {}
    names = _labels_from_vars([setups[group[0].run].invocation.flags.overrides for group in groups])
    if len(set(names)) < len(groups):
        names = [f"run {group[0].run}" for group in groups]
    return {run.run: name for name, group in zip(names, groups, strict=True) for run in group}


def _are_set_up_differently(one: RunResult, other: RunResult, setups: dict[str, RunSetup]) -> bool:
    """Whether the runs differ in a `--var`, or use one name for two specs or two agents."""
    if changed_specs(one, other):
        return True
    # A `--var` changes its spec's digest, but digests are compared only for specs in both runs.
    have_same_specs = {spec.name for spec in one.specs} == {spec.name for spec in other.specs}
    our_vars, their_vars = (setups[run.run].invocation.flags.overrides for run in (one, other))
    if not have_same_specs and our_vars != their_vars:
        return True
    for pair in _specs_and_agents(one) & _specs_and_agents(other):
        if setups[one.run].program_defaults(*pair) != setups[other.run].program_defaults(*pair):
            return True
    ours, theirs = _agent_definitions(setups[one.run]), _agent_definitions(setups[other.run])
    return any(ours[key] != theirs[key] for key in ours.keys() & theirs.keys())


def _specs_and_agents(run: RunResult) -> set[tuple[str, str]]:
    return {(trial.spec, trial.agent) for trial in run.trials}


def changed_specs(before: RunResult, after: RunResult) -> list[str]:
    now = {spec.name: spec for spec in after.specs}
    return [
        spec.name
        for spec in before.specs
        if spec.name in now and not spec.is_same_spec(now[spec.name])
    ]


def _agent_definitions(setup: RunSetup) -> dict[tuple[str, str], Json]:
    return {
        (spec, name): definition
        for spec, agents in setup.agents.items()
        for name, definition in agents.items()
    }


def _labels_from_vars(overrides: Sequence[JsonObject]) -> list[str]:
    """Label each set of `--var` values by the values that the sets do not all share."""
    names = []
    for own in overrides:
        distinguishing = [
            key for key in own if any(each.get(key) != own[key] for each in overrides)
        ]
        words = ", ".join(f"{key}={as_text(own[key])}" for key in sorted(distinguishing))
        names.append(clip(words, _MAX_LABEL) or "default vars")
    return names


def configuration_differences(before: RunResult, after: RunResult) -> list[ConfigurationDifference]:
    """The settings, vars, agents and specs that differ between two runs."""
    old, new = RunSetup(Path(before.dir)), RunSetup(Path(after.dir))
    found = [
        *_key_differences("", _run_settings(before, old), _run_settings(after, new)),
        *_key_differences("--var ", old.invocation.flags.overrides, new.invocation.flags.overrides),
        *_agent_differences(before, after, old, new),
    ]
    for name in changed_specs(before, after):
        found += _spec_differences(name, old, new)
    return list(dict.fromkeys(found))


def _run_settings(run: RunResult, setup: RunSetup) -> JsonObject:
    return {
        "backend": run.backend,
        "isolation": run.isolation,
        "vercel-eval": run.version,
        "--trials": setup.invocation.flags.trials,
    }


def _agent_differences(
    before: RunResult, after: RunResult, old: RunSetup, new: RunSetup
) -> Iterator[ConfigurationDifference]:
    were = sorted({trial.agent for trial in before.trials})
    are = sorted({trial.agent for trial in after.trials})
    if were and are and were != are:
        yield ConfigurationDifference("agents", ", ".join(were), ", ".join(are))
    pairs = [(name, name) for name in were if name in are]
    if len(were) == len(are) == 1:
        pairs = [(were[0], are[0])]
    played_before, played_after = _specs_and_agents(before), _specs_and_agents(after)
    for spec in (each.name for each in before.specs):
        for was, now in pairs:
            if (spec, was) in played_before and (spec, now) in played_after:
                limits = old.program_defaults(spec, was), new.program_defaults(spec, now)
                yield from _key_differences(f"agent {now}: default ", *limits)
    for spec in sorted(old.agents.keys() & new.agents.keys()):
        for was, now in pairs:
            if was in old.agents[spec] and now in new.agents[spec]:
                yield from _key_differences(
                    f"agent {now}: ", old.agents[spec][was], new.agents[spec][now]
                )


def _spec_differences(name: str, old: RunSetup, new: RunSetup) -> list[ConfigurationDifference]:
    found: list[ConfigurationDifference] = []
    is_same_form = old.task_file.form == new.task_file.form  # or equal specs would look different
    if is_same_form and name in old.tasks and name in new.tasks:
        found += _key_differences(f"spec {name}: ", old.tasks[name], new.tasks[name])
    return found or [ConfigurationDifference(f"spec {name}", "one version", "another")]


def _key_differences(
    prefix: str, old: JsonObject, new: JsonObject
) -> Iterator[ConfigurationDifference]:
    for path, was, now, _ in _DIFFER.differences(old, new):
        what = prefix + ".".join(map(str, path))
        if isinstance(was, list) and isinstance(now, list):
            yield ConfigurationDifference(what, f"a list of {len(was)}", f"another, of {len(now)}")
        else:
            yield ConfigurationDifference(what, _format_value(was), _format_value(now))


def _format_value(value: Json) -> str:
    return _NOT_SET if value is None else brief(value, _MAX_VALUE)

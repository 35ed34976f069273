"""The Python API."""

import json
import math
import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from msgspec import structs

from vercel_eval.errors import Refusal, SpecError
from vercel_eval.execution.background import BackgroundRun
from vercel_eval.execution.execute import execute
from vercel_eval.execution.options import Options
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.codec import to_json
from vercel_eval.records.store.runs import find_run
from vercel_eval.records.types.events import Observer
from vercel_eval.records.types.invocation import Flags, Invocation, Keep
from vercel_eval.records.types.results import RunResult
from vercel_eval.records.types.trials import CheckResult, Status, TrialResult
from vercel_eval.regrading.run import load_with_original_vars
from vercel_eval.regrading.run import regrade as regrade_run
from vercel_eval.spec.model import Spec
from vercel_eval.spec.suite import load_all
from vercel_eval.text import is_number

__all__ = [
    "CheckOutcome",
    "Refusal",
    "Result",
    "Spec",
    "SpecError",
    "TrialOutcome",
    "load",
    "regrade",
    "regrade_async",
    "run",
    "run_async",
]

AnyPath = str | os.PathLike[str]
Specs = Spec | AnyPath | Iterable[Spec | AnyPath]
Agents = Iterable[str] | Mapping[str, JsonObject]  # names, or definitions by name
Isolation = Literal["none", "bubblewrap"]
OnEvent = Callable[[JsonObject], None]

# The vars that `load` was given, by the `id` of each live spec. The run records them for `regrade`.
_loaded_with: dict[int, JsonObject] = {}


@dataclass(frozen=True)
class CheckOutcome:
    """The result of one check in a trial."""

    name: str
    kind: str
    phase: str
    passed: bool
    score: float
    weight: float
    detail: str
    skipped: bool = False


@dataclass(frozen=True)
class TrialOutcome:
    """The result of one trial: one repeat of one case, for one agent."""

    id: str
    spec: str
    case: str
    agent: str
    repeat: int
    status: Status
    score: float | None
    failed_phase: str | None
    seconds: float
    message: str | None  # why the trial did not pass
    dir: Path
    checks: tuple[CheckOutcome, ...]
    # By name, the value of each metric that was measured.
    metrics: Mapping[str, float] = field(default_factory=dict, hash=False)

    @property
    def passed(self) -> bool:
        return self.status == "pass"


@dataclass(frozen=True)
class Result:
    """The result of a run."""

    status: Status
    dir: Path
    summary: Mapping[str, Json] = field(repr=False)
    trials: tuple[TrialOutcome, ...] = field(repr=False)
    record: Mapping[str, Json] = field(repr=False)  # all of `result.json`

    @property
    def metrics(self) -> Mapping[str, Json]:
        """By name, each metric's `mean`, `interval` and `count` over the whole run."""
        return dict(self.summary["metrics"])

    @property
    def problem(self) -> str | None:
        """Why the run is an error apart from its trials' statuses, such as a broken metric."""
        problem: str | None = self.record["problem"]
        return problem

    @property
    def passed(self) -> bool:
        return self.status == "pass"


def load(path: AnyPath, *, vars: Mapping[str, Json] | None = None) -> Spec:
    """Read and validate one spec. Raises `SpecError`, or `Refusal` for a var that it lacks."""
    file = _checked_path("path", path)
    if file.is_dir():
        raise Refusal(f"{file} is a folder: `load` reads one spec, and `run` takes folders")
    overrides = _checked_vars(vars)
    (spec,) = load_all([file], overrides)
    _loaded_with[id(spec)] = overrides
    weakref.finalize(spec, _loaded_with.pop, id(spec), None)
    return spec


def run(
    specs: Specs,
    *,
    backend: str = "local",
    isolation: Isolation | None = None,
    agents: Agents = (),
    agents_file: AnyPath | None = None,
    baseline: str | None = None,
    vars: Mapping[str, Json] | None = None,
    cases: Iterable[str] = (),
    trials: int | None = None,
    jobs: int | None = None,
    retries: int = 0,
    max_cost: float | None = None,
    keep: Keep = "failed",
    output: AnyPath | None = None,
    allow_unisolated: bool = False,
    on_event: OnEvent | None = None,
) -> Result:
    """Run specs. A trial that fails or breaks is in the result; `Refusal` means nothing started."""
    flags = _flags(agents, cases, vars, trials, jobs, retries, keep, allow_unisolated)
    flags = _with_budget(_with_named_agents(flags, agents, agents_file, baseline), max_cost)
    background = _background_run(
        specs, _backend_settings(backend, isolation), flags, output, on_event
    )
    return _to_result(background.wait())


async def run_async(
    specs: Specs,
    *,
    backend: str = "local",
    isolation: Isolation | None = None,
    agents: Agents = (),
    agents_file: AnyPath | None = None,
    baseline: str | None = None,
    vars: Mapping[str, Json] | None = None,
    cases: Iterable[str] = (),
    trials: int | None = None,
    jobs: int | None = None,
    retries: int = 0,
    max_cost: float | None = None,
    keep: Keep = "failed",
    output: AnyPath | None = None,
    allow_unisolated: bool = False,
    on_event: OnEvent | None = None,
) -> Result:
    """Like `run`. If it is cancelled, the cancellation is raised once the sandboxes are gone."""
    flags = _flags(agents, cases, vars, trials, jobs, retries, keep, allow_unisolated)
    flags = _with_budget(_with_named_agents(flags, agents, agents_file, baseline), max_cost)
    background = _background_run(
        specs, _backend_settings(backend, isolation), flags, output, on_event
    )
    return _to_result(await background.wait_async())


def regrade(
    run: Result | AnyPath,
    specs: Specs = (),
    *,
    backend: str | None = None,
    isolation: Isolation | None = None,
    jobs: int | None = None,
    no_models: bool = False,
    output: AnyPath | None = None,
    allow_unisolated: bool = False,
    on_event: OnEvent | None = None,
) -> Result:
    """Apply the current checks to a run, as a new run. `specs` default to the run's own."""
    flags = _regrade_flags(jobs, no_models, allow_unisolated)
    settings = _backend_settings(backend or "local", isolation) if backend or isolation else {}
    background = _background_regrade(run, specs, settings, flags, output, on_event)
    return _to_result(background.wait())


async def regrade_async(
    run: Result | AnyPath,
    specs: Specs = (),
    *,
    backend: str | None = None,
    isolation: Isolation | None = None,
    jobs: int | None = None,
    no_models: bool = False,
    output: AnyPath | None = None,
    allow_unisolated: bool = False,
    on_event: OnEvent | None = None,
) -> Result:
    """Like `regrade`. A cancellation is raised once the sandboxes are gone."""
    flags = _regrade_flags(jobs, no_models, allow_unisolated)
    settings = _backend_settings(backend or "local", isolation) if backend or isolation else {}
    background = _background_regrade(run, specs, settings, flags, output, on_event)
    return _to_result(await background.wait_async())


def _regrade_flags(jobs: int | None, no_models: object, allow_unisolated: object) -> Flags:
    if not isinstance(no_models, bool):
        raise Refusal(f"`no_models` must be True or False, not {no_models!r}")
    flags = _flags((), (), None, None, jobs, 0, "never", allow_unisolated)
    return structs.replace(flags, no_models=no_models)


def _background_regrade(
    run: object,
    specs: Specs,
    settings: dict[str, str],
    flags: Flags,
    output: AnyPath | None,
    on_event: OnEvent | None,
) -> BackgroundRun:
    reference = run.dir if isinstance(run, Result) else run
    if not isinstance(reference, str | os.PathLike):
        raise Refusal(f"`run` must be a result, an id or a path, not {run!r}")
    earlier = find_run(os.fspath(reference))
    loaded, paths = _loaded_and_paths(specs)
    folder = None if output is None else _checked_path("`output`", output)
    options = Options(backend=settings, invocation=Invocation(flags=flags), output=folder)
    return BackgroundRun(
        lambda: loaded + (load_with_original_vars(earlier, paths) if paths or not loaded else []),
        lambda specs, observer, stop: regrade_run(earlier, specs, options, observer, stop),
        _observer(on_event),
    )


def _loaded_and_paths(specs: Specs) -> tuple[list[Spec], list[Path]]:
    given = _as_tuple(specs)
    loaded = [each for each in given if isinstance(each, Spec)]
    return loaded, [_checked_path("a spec", each) for each in given if not isinstance(each, Spec)]


def _observer(on_event: OnEvent | None) -> Observer | None:
    if on_event is None:
        return None
    if not callable(on_event):
        raise Refusal(f"`on_event` must be a function, not {on_event!r}")
    return lambda event: on_event(_as_stored(event))


def _background_run(
    specs: Specs,
    settings: dict[str, str],
    flags: Flags,
    output: AnyPath | None,
    on_event: OnEvent | None,
) -> BackgroundRun:
    loaded, paths = _loaded_and_paths(specs)
    if not (loaded or paths):
        raise Refusal("there is no spec to run")
    if loaded and flags.overrides:
        raise Refusal("`vars` cannot change a spec that is already loaded: give them to `load`")
    invocation = Invocation(
        paths=[str(spec.path) for spec in loaded] + [str(path) for path in paths],
        flags=flags,
        loaded_with={str(spec.path): _loaded_with.get(id(spec), {}) for spec in loaded},
    )
    folder = None if output is None else _checked_path("`output`", output)
    options = Options(backend=settings, invocation=invocation, output=folder)
    return BackgroundRun(
        lambda: loaded + load_all(paths, flags.overrides),
        lambda specs, observer, stop: execute(specs, options, observer, stop),
        _observer(on_event),
    )


def _as_stored(record: object) -> Json:
    """`record` as it would be read back from a file, with lists in place of tuples."""
    return json.loads(json.dumps(to_json(record)))


def _to_result(result: RunResult) -> Result:
    assert result.status != "running"
    folder = Path(result.dir)
    record = _as_stored(result)
    trials = tuple(_trial_outcome(trial, folder) for trial in result.trials)
    return Result(result.status, folder, record["summary"], trials, record)


def _trial_outcome(trial: TrialResult, folder: Path) -> TrialOutcome:
    return TrialOutcome(
        id=trial.id,
        spec=trial.spec,
        case=trial.case,
        agent=trial.agent,
        repeat=trial.repeat,
        status=trial.status,
        score=trial.score,
        failed_phase=trial.failed_phase,
        seconds=trial.seconds,
        message=trial.failure.message if trial.failure else None,
        dir=folder / trial.dir,
        checks=tuple(map(_check_outcome, trial.checks)),
        metrics=dict(trial.metrics),
    )


def _check_outcome(check: CheckResult) -> CheckOutcome:
    return CheckOutcome(
        check.name,
        check.kind,
        check.phase,
        check.passed,
        check.score,
        check.weight,
        check.detail,
        bool(check.skipped),
    )


def _flags(
    agents: object,
    cases: object,
    vars: Mapping[str, Json] | None,
    trials: int | None,
    jobs: int | None,
    retries: int,
    keep: Keep,
    allow_unisolated: object,
) -> Flags:
    """Convert the arguments to `Flags`, checking each, since a caller may use no type checker."""
    if trials is not None:
        _check_count("trials", trials, least=1)
    if jobs is not None:
        _check_count("jobs", jobs, least=1)
    _check_count("retries", retries, least=0)
    if keep not in get_args(Keep):
        raise Refusal(f"`keep` must be `failed`, `never` or `always`, not {keep!r}")
    if not isinstance(allow_unisolated, bool):
        raise Refusal(f"`allow_unisolated` must be True or False, not {allow_unisolated!r}")
    return Flags(
        agents=_checked_names("agents", agents),
        cases=_checked_names("cases", cases),
        overrides=_checked_vars(vars),
        trials=trials,
        jobs=jobs,
        retries=retries,
        keep=keep,
        allow_unisolated=allow_unisolated,
    )


def _with_named_agents(
    flags: Flags, agents: Agents, file: AnyPath | None, baseline: object
) -> Flags:
    if not isinstance(baseline, str | None):
        raise Refusal(f"`baseline` must be an agent's name, not {baseline!r}")
    flags = structs.replace(flags, baseline=baseline)
    if isinstance(agents, Mapping):
        definitions = _as_json("agents", agents)
        flags = structs.replace(flags, agent_definitions=definitions)
    if file is not None:
        flags = structs.replace(flags, agents_file=str(_checked_path("`agents_file`", file)))
    return flags


def _with_budget(flags: Flags, max_cost: float | None) -> Flags:
    if max_cost is not None and not (is_number(max_cost) and 0 < max_cost < math.inf):
        raise Refusal(f"`max_cost` must be a number of US dollars above 0, not {max_cost!r}")
    return structs.replace(flags, max_cost=max_cost)


def _check_count(name: str, value: object, *, least: int) -> None:
    if type(value) is not int or value < least:
        raise Refusal(f"`{name}` must be a whole number from {least} up, not {value!r}")


def _backend_settings(backend: object, isolation: str | None) -> dict[str, str]:
    if not isinstance(backend, str):
        raise Refusal(f"`backend` must be a name, not {backend!r}")
    if isolation is None:
        return {"name": backend}
    if isolation not in get_args(Isolation) or backend != "local":
        raise Refusal("`isolation` is `none` or `bubblewrap`, and is for the local backend only")
    return {"name": backend, "isolation": isolation}


def _checked_path(what: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise Refusal(f"{what} must be a path, not {value!r}")
    return Path(value).absolute()


def _checked_vars(values: Mapping[str, Json] | None) -> JsonObject:
    return {} if values is None else _as_json("vars", values)


def _as_json(what: str, values: Mapping[str, Json]) -> JsonObject:
    try:
        return dict(json.loads(json.dumps({**values}, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise Refusal(f"`{what}` must map names to JSON values: {error}") from None


def _checked_names(what: str, values: object) -> tuple[str, ...]:
    names = _as_tuple(values)
    if not all(isinstance(name, str) for name in names):
        raise Refusal(f"`{what}` must be names, not {values!r}")
    return tuple(map(str, names))


def _as_tuple(one_or_several: object) -> tuple[object, ...]:
    if isinstance(one_or_several, Iterable) and not isinstance(one_or_several, str):
        return tuple(one_or_several)
    return (one_or_several,)

"""Resumes an earlier run, provided that its specs, trials and backend are unchanged."""

from collections.abc import Iterator, Mapping, Sequence

from vercel_eval.backends.protocol import Settings
from vercel_eval.errors import Refusal
from vercel_eval.execution.attempts import archive_attempt, archived_usage
from vercel_eval.execution.baseline import Baseline
from vercel_eval.execution.cleanup import why_not_removable
from vercel_eval.execution.run_recorder import RESULT_FILES
from vercel_eval.json_types import JsonObject
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.specs import (
    SourceHashes,
    read_task_file,
    source_hashes,
    spec_entry,
    stored_specs,
)
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.stored_form import CURRENT_FORM, FORMS
from vercel_eval.records.types.events import ProgramDefaults, RunStart
from vercel_eval.records.types.invocation import Flags
from vercel_eval.records.types.trial_files import trial_dir
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.spec.model import Spec
from vercel_eval.text import digest
from vercel_eval.trial.context import Job, Run


def jobs_digest(jobs: Sequence[Job]) -> str:
    """A digest of which trials a run has. A resumed run must have the same digest."""
    ids = sorted(job.id for job in jobs)
    agents = named_agents(jobs)
    return digest([ids, agents] if agents else ids)


def named_agents(jobs: Sequence[Job]) -> dict[str, JsonObject]:
    """The definition of each named agent, by spec and name, taken from the agent's first case."""
    found: dict[str, JsonObject] = {}
    for spec in (job.spec for job in jobs if job.spec.named):
        agents = found.setdefault(spec.name, {})
        if spec.player.name not in agents:
            agents[spec.player.name] = FORMS[CURRENT_FORM].store(spec.named)
    return found


def program_defaults(jobs: Sequence[Job]) -> ProgramDefaults:
    found: ProgramDefaults = {}
    for spec in (job.spec for job in jobs):
        if limits := spec.program_defaults:
            found.setdefault(spec.name, {}).setdefault(spec.player.name, {}).update(limits)
    return found


def start_event_of(earlier: StoredRun) -> RunStart:
    """The run's start event. Raises `Refusal` if the run did not get that far."""
    if not earlier.start_event:
        raise Refusal("that run never started")
    return earlier.start_event


def earlier_baseline(start: RunStart, chosen: Baseline, flags: Flags) -> Baseline:
    """The baseline that the run began with, which an edit to a file does not change."""
    kept = start.baseline or None
    if flags.baseline != start.invocation.flags.baseline and chosen.agent != kept:
        raise Refusal("--resume keeps the run's baseline: use `report --baseline` afterwards")
    return Baseline(kept)


def earlier_shard(start: RunStart, planned: Sequence[Job], flags: Flags) -> list[Job] | None:
    """The run's trials, if it dealt them to shards one by one, as released versions did."""
    index, shards = flags.shard
    dealt = list(planned[index - 1 :: shards])
    return dealt if jobs_digest(dealt) == start.jobs else None


def check_resumable(
    earlier: StoredRun, specs: Sequence[Spec], jobs: Sequence[Job], backend: Settings
) -> None:
    start = start_event_of(earlier)
    if start.regraded_from:
        raise Refusal(
            f"{earlier.id} is a regrade, which cannot be resumed: "
            f"vercel-eval regrade {start.regraded_from}"
        )
    changes = list(_spec_changes(earlier, start, specs))
    if not changes and start.jobs != jobs_digest(jobs):
        changes = sorted(set(_agent_changes(earlier, jobs)))
        changes = changes or ["the agents, cases, trials or shard differ"]
    if not changes and (start.program_defaults or {}) != program_defaults(jobs):
        changes.append(
            "the default limits of its programs differ; if the run is from an earlier release, "
            "write `timeout: 10m` under `agent`, and `max_steps: 50` under a program's model"
        )
    if start.backend != dict(backend):
        changes.append(f"the backend was {start.backend}")
    if changes:
        raise Refusal(
            f"cannot resume {earlier.id} without mixing old results with new: {'; '.join(changes)}"
        )


def _spec_changes(earlier: StoredRun, start: RunStart, specs: Sequence[Spec]) -> Iterator[str]:
    entries = {entry.name: entry for entry in start.specs}
    for name in entries.keys() - {spec.name for spec in specs}:
        yield f"spec `{name}` is gone"
    for spec in specs:
        if spec.name not in entries:
            yield f"spec `{spec.name}` is new"
        elif not entries[spec.name].is_same_spec(spec_entry(spec)):
            places = [*_changed_files(earlier, spec), *_changed_keys(earlier, spec)]
            yield f"{spec.path} changed in {', '.join(places) or 'its content'}"


def _agent_changes(earlier: StoredRun, jobs: Sequence[Job]) -> Iterator[str]:
    before = earlier.read("agents.json", dict[str, dict[str, JsonObject]]) or {}
    for spec, agents in named_agents(jobs).items():
        for name, now in agents.items():
            was = before.get(spec, {}).get(name) or now
            if keys := [f"`{key}`" for key in was | now if was.get(key) != now.get(key)]:
                yield f"agent `{name}` changed in {', '.join(keys)}"


def _changed_files(earlier: StoredRun, spec: Spec) -> list[str]:
    by_spec = earlier.read("source-hashes.json", dict[str, dict[str, SourceHashes]]) or {}
    before = by_spec.get(spec.name, {})
    return [
        path
        for path, now in source_hashes(spec).items()
        if path in before and before[path].sha256 != now.sha256
    ]


def _changed_keys(earlier: StoredRun, spec: Spec) -> list[str]:
    stored = stored_specs(read_task_file(earlier)).get(spec.name)
    if stored is None:
        return []
    return [f"`{key}`" for key in stored.changed_keys(stored.form.store(spec))]


def restore_trials(folder: RunFolder, jobs: Sequence[Job]) -> dict[str, TrialResult]:
    """Return the results of the finished trials, and archive the folders of unfinished trials."""
    earlier = StoredRun(folder.path)
    for name in RESULT_FILES:
        (folder.path / name).unlink(missing_ok=True)
    finished = {}
    for job in jobs:
        result = earlier.read(f"{trial_dir(job.id)}/result.json", TrialResult)
        if result and result.status != "interrupted":
            finished[job.id] = result
        elif (folder.path / trial_dir(job.id)).exists():
            archive_attempt(folder, job.id)
    return finished


async def restore_sandboxes(run: Run, finished: Mapping[str, TrialResult]) -> None:
    """Remove the earlier runner's sandboxes, except those that were kept for a finished trial."""
    earlier = StoredRun(run.folder.path)
    for result in finished.values():
        result.kept = []
    to_remove = []
    for resource in earlier.resources():
        if resource.state == "removed":
            continue
        reason = why_not_removable(earlier, resource)
        if reason:
            run.folder.notice(f"{resource.name} is left alone: {reason}")
            continue
        run.resources.outstanding[resource.name] = resource.state
        if resource.state == "kept" and resource.trial and resource.trial in finished:
            finished[resource.trial].kept.append(resource.role)
        else:
            to_remove.append(resource.name)
    run.kept_trials = len([result for result in finished.values() if result.kept])
    await run.resources.release(to_remove)


def restore_usage(run: Run, finished: Mapping[str, TrialResult]) -> None:
    """Count earlier usage, archived attempts included, since `--max-cost` bounds the whole run."""
    run.usage_meter.add_finished(archived_usage(StoredRun(run.folder.path)).values())
    for result in finished.values():
        run.usage_meter.add_finished(result.usage.values())

"""Makes the new result of one trial, from its records or from its replay."""

from collections.abc import Iterator, Sequence

from msgspec import UNSET, structs

from vercel_eval.checks.evaluation import NoVerdict, evaluate, in_running_order
from vercel_eval.checks.metrics import after_wreck, broken, measure, why_an_item_is_missing
from vercel_eval.checks.protocol import Evidence, KeptWork
from vercel_eval.checks.reported_metrics import with_reported
from vercel_eval.checks.verdict import Decision, decide, doubt_about_pass
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.replay import REGRADE_FILE, Regrade
from vercel_eval.records.types.tools import KnownTools
from vercel_eval.records.types.trial_files import check_log, interventions
from vercel_eval.records.types.trials import (
    CheckPhase,
    CheckResult,
    Failure,
    MetricResult,
    PhaseResult,
    PhaseStatus,
    TrialResult,
)
from vercel_eval.records.types.usage import Usage
from vercel_eval.regrading.copying import REPLAY_FOLDER, copy_trial, take_check_logs
from vercel_eval.regrading.metrics import built_in_metrics, not_redone
from vercel_eval.regrading.trial import TrialRegrade
from vercel_eval.spec.model import Check


async def rescore(
    regrade: TrialRegrade, folder: RunFolder, replayed: TrialResult | None = None
) -> TrialResult:
    """Write the trial's records into the new run, and return its result for the caller to store."""
    recorded = regrade.recorded
    trial_dir = recorded.result.dir
    copy_trial(recorded.run, trial_dir, folder.path)
    if recorded.result.wrecked:
        result = structs.replace(recorded.result)
        await _redo_metrics(regrade, folder, result, None)
    elif replayed is None or not regrade.replays_checks:
        result = await _from_records(regrade, folder, regrade.obstacle)
        await _redo_metrics(regrade, folder, result, replayed)
    elif problem := _why_unsound(replayed):
        result = await _from_records(regrade, folder, problem)
        await _redo_metrics(regrade, folder, result, None)
        result.usage = {**result.usage, **replayed.usage, **_agent_usage(recorded.result)}
    else:
        result = _from_replay(regrade, folder, replayed)
    if result.failure:
        logs = folder.logs_with_content(result.failure.logs)
        result.failure = structs.replace(result.failure, logs=logs)
    instance = structs.replace(
        recorded.instance, graded_vars=recorded.spec.form.store(regrade.vars)
    )
    folder.write(f"{trial_dir}/task-instance.json", instance)
    record = Regrade(first=recorded.first_grading, task=regrade.changes.current.stored)
    folder.write(f"{trial_dir}/{REGRADE_FILE}", record)
    return result


async def _from_records(
    regrade: TrialRegrade, folder: RunFolder, obstacle: str | None
) -> TrialResult:
    results = list(regrade.checks.unchanged)
    errors = [*regrade.no_score_errors(), *_blocked_errors(regrade, obstacle)]
    can_be_scored = not (regrade.checks.blocked or obstacle)
    # In a run that kept work, the obstacles differ from trial to trial and would flood the notices.
    has_own_obstacle = bool(obstacle and regrade.recorded.start)
    if not (can_be_scored or has_own_obstacle):
        for error in errors:
            folder.notice(f"{regrade.spec.name}: {error.message}")
    phases = {check.name: phase for phase, check in regrade.checks.to_redo}
    for check in in_running_order(check for _, check in regrade.checks.to_redo):
        if check.test.needs.model and not can_be_scored:
            continue
        redone = await _redo(regrade, folder, phases[check.name], check, results)
        if isinstance(redone, Failure):
            errors.append(redone)
        else:
            results.append(redone)
    result = _conclude(regrade, regrade.in_order(results), errors)
    if result.score is None and (has_own_obstacle or regrade.checks.in_doubt):
        result.lost_in_regrade = True
    return result


async def _redo_metrics(
    regrade: TrialRegrade, folder: RunFolder, result: TrialResult, replayed: TrialResult | None
) -> None:
    """Give `result` its metrics. As in a run, one that breaks leaves the verdict as it is."""
    plan = regrade.metrics
    found = dict(plan.settled)
    if replayed:
        found |= _replayed_metrics(plan.by_replay, replayed)
        take_check_logs(folder.path, result.dir, [it.name for it in plan.by_replay])
    for metric in in_running_order(plan.from_records) if result.score is not None else ():
        redone = await _redo(regrade, folder, "grade", metric, [*result.checks, *found.values()])
        if isinstance(redone, MetricResult):
            found[metric.name] = redone
        elif result.wrecked and metric.test.needs.results:
            found[metric.name] = after_wreck(metric, result.wrecked)
        elif isinstance(redone, Failure):
            found[metric.name] = broken(metric, redone.message)
    no_score = "the trial has no score"
    _set_metrics(
        regrade,
        result,
        [found.get(it.name) or not_redone(it, no_score) for it in regrade.spec.metrics],
    )
    result.usage = {**result.usage, **regrade.recorded.transcript.usage}


def _replayed_metrics(metrics: Sequence[Check], replayed: TrialResult) -> dict[str, MetricResult]:
    results = {it.name: it for it in replayed.metric_results or ()}
    if replayed.failure and (_why_unsound(replayed) or not results):
        why = _why_unsound(replayed) or replayed.failure.message
        return {it.name: not_redone(it, why) for it in metrics}
    return {it.name: results[it.name] for it in metrics}


def _set_metrics(regrade: TrialRegrade, result: TrialResult, found: list[MetricResult]) -> None:
    taken = {check.name for check in regrade.spec.checks_and_metrics}
    own = [it for it in built_in_metrics(regrade.recorded) if it.name not in taken]
    result.set_metrics(with_reported(regrade.spec, result.checks, [*found, *own]))


def _blocked_errors(regrade: TrialRegrade, obstacle: str | None) -> Iterator[Failure]:
    # A check that only lacks a replay goes last, as it is not why the trial has no score.
    blocked = sorted(regrade.checks.blocked, key=lambda each: each.needs_replay)
    for phase, check, reason, _ in blocked:
        if obstacle:
            reason = obstacle if regrade.recorded.start else f"{reason}; {obstacle}"
        message = f"check `{check.name}` cannot be redone: {reason}"
        yield Failure(phase, message, check.at, check=check.name)
    for breakage in regrade.checks.in_doubt:
        why = obstacle or "the trial cannot be replayed"
        yield Failure(breakage.phase, f"`{breakage.name}` cannot be checked again: {why}")
    if obstacle and not blocked:
        yield Failure("grade", f"the trial cannot be redone: {obstacle}")


def _from_replay(regrade: TrialRegrade, folder: RunFolder, replayed: TrialResult) -> TrialResult:
    earlier = regrade.recorded.result
    take_check_logs(folder.path, earlier.dir, [it.name for it in regrade.checks_to_apply])
    now = {phase.name: phase for phase in replayed.phases if phase.name in ("grade", "verify")}
    result = structs.replace(
        earlier,
        score=replayed.score,
        checks=replayed.checks,
        usage={**replayed.usage, **_agent_usage(earlier)},
        phases=[
            structs.replace(it, status=now[it.name].status) if it.name in now else it
            for it in earlier.phases
        ],
        failed_control=replayed.failed_control,
        lost_in_regrade=UNSET,
    )
    _set_metrics(regrade, result, list(replayed.metric_results or ()))
    failure = replayed.failure
    if failure:
        moved = f"{earlier.dir}/{REPLAY_FOLDER}"
        logs = [moved + log.removeprefix(earlier.dir) for log in failure.logs]
        failure = structs.replace(failure, logs=logs)
    result.end_as(replayed.status, failure)
    if result.score is None and (earlier.score is not None or earlier.lost_in_regrade):
        result.lost_in_regrade = True
    return _with_broken_cleanup(result, earlier)


async def _redo(
    regrade: TrialRegrade,
    folder: RunFolder,
    phase: CheckPhase,
    check: Check,
    results: Sequence[CheckResult],
) -> CheckResult | Failure:
    recorded = regrade.recorded
    work = recorded.work if check.test.needs.work else None
    evidence = Evidence(
        scope=regrade.scope,
        transcript=recorded.transcript,
        before=recorded.readings.get("seed", {}),
        after=recorded.readings.get(phase, {}),
        agent_ended=recorded.result.agent_ended,
        ended_by=recorded.result.ended_by or None,
        agent_seconds=recorded.result.agent_seconds_or_none,
        agent_waits=recorded.result.agent_waits or 0.0,
        planned=recorded.readings.get("plan", {}),
        interventions=interventions(recorded.readings),
        turns_due=regrade.spec.agent.scripted_turns,
        required_files=regrade.spec.required_files,
        tools=recorded.instance.tools or KnownTools(),
        work=KeptWork(work, WorkStore(recorded.run.path).content) if work else None,
        results={result.name: result for result in results},
        notify=folder.notice,
    )
    log_name = check_log(recorded.result.dir, check.name)
    (folder.path / log_name).unlink(missing_ok=True)
    result: CheckResult
    try:
        if check.is_metric:
            if why := why_an_item_is_missing(check, evidence):
                return not_redone(check, why)
            result, log = await measure(check, evidence)
        else:
            result, log, _ = await evaluate(check, evidence, phase)
    except NoVerdict as error:
        folder.write_log(log_name, error.raw)
        return Failure(phase, str(error), check.at, [log_name], check.name)
    folder.write_log(log_name, log)
    return result


def _conclude(
    regrade: TrialRegrade, checks: list[CheckResult], errors: Sequence[Failure]
) -> TrialResult:
    earlier = regrade.recorded.result
    result = structs.replace(
        earlier, checks=checks, usage=dict(regrade.recorded.transcript.usage), failed_control=UNSET
    )
    has_score = all(error.phase != "grade" for error in errors)
    decision = decide(checks, regrade.spec.pass_at) if has_score else None
    if decision is None or (errors and not _fails_in_grade(decision)):
        result.score = None
        if earlier.score is not None or earlier.failed_control:
            result.lost_in_regrade = True
        result.end_as("error", errors[0])
        result.phases = _with_phase_statuses(earlier.phases, errors, "error")
        return result
    failures = [shortfall.as_failure(result.dir) for shortfall in decision.shortfalls]
    result.score = decision.score
    result.lost_in_regrade = UNSET
    result.end_as(decision.status, failures[0] if failures else None)
    result.phases = _with_phase_statuses(earlier.phases, failures, "failed")
    if doubt := doubt_about_pass(result):
        result.score = None
        result.end_as("error", doubt)
        result.phases = _with_phase_statuses(earlier.phases, [doubt], "error")
    return _with_broken_cleanup(result, earlier)


def _why_unsound(replayed: TrialResult) -> str | None:
    """Why the replay's result may differ from that of a fresh run, or None if it is sound."""
    failure = replayed.failure
    if failure is None:
        return None
    if replayed.lost_in_regrade:
        return failure.message
    is_of_a_check = failure.check or replayed.failed_control or replayed.time_doubt
    if replayed.wrecked or (replayed.score is None and not is_of_a_check):
        return f"the replay broke in {failure.phase}: {failure.message}"
    return None


def _agent_usage(result: TrialResult) -> dict[str, Usage]:
    return {role: usage for role, usage in result.usage.items() if role == "agent"}


def _fails_in_grade(decision: Decision) -> bool:
    """Whether the trial fails in the grade phase, which an error in verify cannot change."""
    return any(shortfall.result.phase == "grade" for shortfall in decision.shortfalls)


def _with_broken_cleanup(result: TrialResult, earlier: TrialResult) -> TrialResult:
    """A broken cleanup turns a pass into an error, whatever the new checks say."""
    broke = any(phase.name == "cleanup" and phase.status == "error" for phase in earlier.phases)
    if result.status == "pass" and earlier.failure and broke:
        result.end_as("error", structs.replace(earlier.failure, phase="cleanup"))
    return result


def _with_phase_statuses(
    phases: Sequence[PhaseResult], failures: Sequence[Failure], mark: PhaseStatus
) -> list[PhaseResult]:
    """`phases` with `mark` on each phase that has a failure. Otherwise grade and verify are ok."""
    at_fault = {failure.phase for failure in failures}
    marked = []
    for phase in phases:
        if phase.name in at_fault:
            phase = structs.replace(phase, status=mark)
        elif phase.name in ("grade", "verify") and phase.status != "skipped":
            phase = structs.replace(phase, status="ok")
        marked.append(phase)
    return marked

"""Scores one trial again, from its records or from a replay."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from msgspec import UNSET, structs

from vercel_eval.checks.evaluation import NoVerdict, evaluate, not_applied, require_a_score
from vercel_eval.checks.protocol import Evidence, KeptWork
from vercel_eval.checks.verdict import Decision, decide, doubt_about_pass
from vercel_eval.execution.no_models import skip_if_judge, without_models
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.replay import REGRADE_FILE, Regrade, Replay
from vercel_eval.records.types.trial_files import check_log, interventions
from vercel_eval.records.types.trials import (
    INTACT,
    CheckPhase,
    CheckResult,
    Failure,
    PhaseResult,
    PhaseStatus,
    TrialResult,
)
from vercel_eval.records.types.usage import Usage
from vercel_eval.regrading.copying import REPLAY_FOLDER, copy_trial, take_check_logs
from vercel_eval.regrading.obstacles import replay_obstacle
from vercel_eval.regrading.recorded_trial import RecordedTrial
from vercel_eval.regrading.replay_input import replay_of
from vercel_eval.regrading.triage import CheckTriage
from vercel_eval.regrading.world import world_change
from vercel_eval.spec.model import Check, Spec

SKIPPED_JUDGE = "skipped, as --no-models asks no judge"


class TrialRegrade:
    """The regrade of one trial. No model is asked and nothing is written before `apply`."""

    def __init__(
        self,
        recorded: RecordedTrial,
        spec: Spec,
        secrets: Mapping[str, str],
        keys_by_case: Collection[str],
        *,
        ran_without_models: bool,
        no_models: bool,
    ) -> None:
        self.recorded = recorded
        self._has_case = any(case.id == recorded.result.case for case in spec.cases)
        self._vars = spec.cases[0].vars if self._has_case else recorded.graded_vars
        self._scope = {**self._vars, **recorded.instance.saved, "secrets": secrets}
        as_played = without_models(spec) if ran_without_models else spec
        self._triage = CheckTriage(recorded, spec, self._vars, secrets, keys_by_case, as_played)
        self.checks = self._triage.classify()
        self.skipped_judges: set[str] = set()
        if no_models:
            spec = self._skipping_judges(spec)
            self._triage = CheckTriage(recorded, spec, self._vars, secrets, keys_by_case, as_played)
        self.spec = spec

    def _skipping_judges(self, spec: Spec) -> Spec:
        """Take the judges that would have to be asked out of `self.checks`, and out of `spec`."""
        checks = self.checks
        for phase, check in [*checks.to_redo, *((it.phase, it.check) for it in checks.blocked)]:
            if check.test.needs.model:
                self.skipped_judges.add(check.name)
                result = not_applied(check, {}, SKIPPED_JUDGE, skip=True)
                checks.unchanged.append(structs.replace(result, phase=phase))
        checks.to_redo = [it for it in checks.to_redo if not it.check.test.needs.model]
        checks.blocked = [it for it in checks.blocked if not it.check.test.needs.model]

        def adapted(all: Sequence[Check]) -> tuple[Check, ...]:
            return tuple(skip_if_judge(it) if it.name in self.skipped_judges else it for it in all)

        return replace(spec, checks=adapted(spec.checks), verify=adapted(spec.verify))

    @cached_property
    def _needs_replay(self) -> bool:
        blocked = self.checks.blocked
        if blocked:
            return all(each.needs_replay for each in blocked) and not self._no_score_errors()
        if self.checks.in_doubt:
            return True
        # A state that cannot be read fails a trial, even if no check looks at it.
        triage = self._triage
        has_other_states = triage.changed_states(since_run=False) or triage.lacks_a_command_state
        is_pending = self.recorded.result.lost_in_regrade and self._changed_states
        return bool(
            self.recorded.start and (has_other_states or is_pending or self._needs_control())
        )

    @cached_property
    def _changed_states(self) -> frozenset[str]:
        return self._triage.changed_states(since_run=True)

    def _needs_control(self) -> bool:
        """Whether the trial may fail for a cause that no control has put down to the agent."""
        earlier, spec = self.recorded.result, self.spec
        if not spec.control:
            return False
        graders = {check.name for check in spec.all_checks if check.test.needs.grader}
        results = self._in_order(self.checks.unchanged)
        # With checks still to redo, any loss of points may turn out to be a cause.
        causes = decide(results, 1 if self.checks.to_redo else spec.pass_at).shortfalls
        if earlier.failed_control and any(it.result.kind == INTACT for it in causes):
            return True
        suspects = {
            self.checks.earlier_names[it.result.name] for it in causes if it.result.name in graders
        }
        if earlier.status == "fail":
            pass_at = self.recorded.graded_spec.content.get("pass_at", 1)
            suspects -= {it.result.name for it in decide(earlier.checks, pass_at).shortfalls}
        return bool(suspects)

    @cached_property
    def _obstacle(self) -> str | None:
        """Why the replay that the trial needs is impossible, if it is."""
        recorded, spec = self.recorded, self.spec
        if not self._needs_replay:
            return None
        if recorded.start and not self._has_case:
            return f"the spec no longer has the case `{recorded.result.case}`. Put it back"
        if recorded.start and (
            part := world_change(recorded.spec.content, self._triage.current, spec)
        ):
            return (
                f"{part} has changed, so the agent met another world. "
                "Undo that edit, or run the agent again"
            )
        checks = [each.check for each in self.checks.blocked]
        states = [spec.state[name] for name in self._changed_states]
        return replay_obstacle(recorded, spec, checks, states)

    @property
    def is_replayed(self) -> bool:
        return self._needs_replay and not self._obstacle

    @property
    def checks_to_apply(self) -> list[Check]:
        """The checks that may be applied. No judge is paid for a trial that can have no score."""
        if self.is_replayed:
            known = {result.name for result in self._known_results()}
            return [check for check in self.spec.all_checks if check.name not in known]
        can_be_scored = not (self.checks.blocked or self._obstacle)
        checks = [each.check for each in self.checks.to_redo]
        return [check for check in checks if can_be_scored or not check.test.needs.model]

    def _known_results(self) -> list[CheckResult]:
        """A check that needs a sandbox is applied again, as a later one may need its effects."""
        live = {check.name for check in self.spec.all_checks if check.test.needs.live_sandboxes}
        return [result for result in self.checks.unchanged if result.name not in live]

    def replay(self, *, with_contents: bool) -> Replay:
        return replay_of(
            self.recorded,
            self._triage.current,
            self._known_results(),
            self._changed_states,
            with_contents=with_contents,
        )

    async def apply(self, folder: RunFolder, replayed: TrialResult | None = None) -> TrialResult:
        """Write the trial's records into the new run, apart from its result, and return that."""
        recorded = self.recorded
        trial_dir = recorded.result.dir
        copy_trial(recorded.run, trial_dir, folder.path)
        if replayed is None:
            result = await self._from_records(folder, self._obstacle)
        elif problem := _problem_of(replayed):
            result = await self._from_records(folder, problem)
            result.usage = {**result.usage, **replayed.usage, **_agent_usage(recorded.result)}
        else:
            result = self._from_replay(folder, replayed)
        if result.failure:
            logs = folder.logs_with_content(result.failure.logs)
            result.failure = structs.replace(result.failure, logs=logs)
        instance = structs.replace(
            recorded.instance, graded_vars=recorded.spec.form.store(self._vars)
        )
        folder.write(f"{trial_dir}/task-instance.json", instance)
        regrade = Regrade(first=recorded.first_grading, task=self._triage.current)
        folder.write(f"{trial_dir}/{REGRADE_FILE}", regrade)
        return result

    async def _from_records(self, folder: RunFolder, obstacle: str | None) -> TrialResult:
        results = list(self.checks.unchanged)
        errors = [*self._no_score_errors(), *self._blocked_errors(obstacle)]
        can_be_scored = not (self.checks.blocked or obstacle)
        # The obstacles to replays differ from trial to trial, and would flood the notices.
        for error in () if can_be_scored or (obstacle and self.recorded.start) else errors:
            folder.notice(f"{self.spec.name}: {error.message}")
        for phase, check in self.checks.to_redo:
            if check.test.needs.model and not can_be_scored:
                continue
            redone = await self._redo(folder, phase, check)
            if isinstance(redone, Failure):
                errors.append(redone)
            else:
                results.append(redone)
        result = self._conclude(self._in_order(results), errors)
        if result.score is None and ((obstacle and self.recorded.start) or self.checks.in_doubt):
            result.lost_in_regrade = True
        return result

    def _blocked_errors(self, obstacle: str | None) -> Iterator[Failure]:
        # A check that only lacks a replay goes last, as it is not why the trial has no score.
        blocked = sorted(self.checks.blocked, key=lambda each: each.needs_replay)
        for phase, check, reason, _ in blocked:
            if obstacle:
                reason = obstacle if self.recorded.start else f"{reason}; {obstacle}"
            message = f"check `{check.name}` cannot be redone: {reason}"
            yield Failure(phase, message, check.at, check=check.name)
        for breakage in self.checks.in_doubt:
            why = obstacle or "the trial cannot be replayed"
            yield Failure(breakage.phase, f"`{breakage.name}` cannot be checked again: {why}")
        if obstacle and not blocked:
            yield Failure("grade", f"the trial cannot be redone: {obstacle}")

    def _from_replay(self, folder: RunFolder, replayed: TrialResult) -> TrialResult:
        earlier = self.recorded.result
        take_check_logs(folder.path, earlier.dir, [it.name for it in self.checks_to_apply])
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
        failure = replayed.failure
        if failure:
            moved = f"{earlier.dir}/{REPLAY_FOLDER}"
            logs = [moved + log.removeprefix(earlier.dir) for log in failure.logs]
            failure = structs.replace(failure, logs=logs)
        result.end_as(replayed.status, failure)
        if result.score is None and (earlier.score is not None or earlier.lost_in_regrade):
            result.lost_in_regrade = True
        return _with_broken_cleanup(result, earlier)

    def _no_score_errors(self) -> list[Failure]:
        try:
            require_a_score(self.spec.checks, self._scope)
        except NoVerdict as error:
            return [Failure("grade", str(error), error.at, check=error.check)]
        return []

    async def _redo(
        self, folder: RunFolder, phase: CheckPhase, check: Check
    ) -> CheckResult | Failure:
        recorded = self.recorded
        work = recorded.work if check.test.needs.work else None
        evidence = Evidence(
            scope=self._scope,
            transcript=recorded.transcript,
            before=recorded.readings["seed"],
            after=recorded.readings.get(phase, {}),
            agent_ended=recorded.result.agent_ended,
            agent_seconds=recorded.result.agent_seconds_or_none,
            agent_waits=recorded.result.agent_waits or 0.0,
            planned=recorded.readings.get("plan", {}),
            interventions=interventions(recorded.readings),
            turns_due=self.spec.agent.scripted_turns,
            required_files=self.spec.required_files,
            work=KeptWork(work, WorkStore(recorded.run.path).content) if work else None,
        )
        log_name = check_log(recorded.result.dir, check.name)
        (folder.path / log_name).unlink(missing_ok=True)
        try:
            result, log, _ = await evaluate(check, evidence, phase)
        except NoVerdict as error:
            folder.write_log(log_name, error.raw)
            return Failure(phase, str(error), check.at, [log_name], check.name)
        folder.write_log(log_name, log)
        return result

    def _in_order(self, results: Sequence[CheckResult]) -> list[CheckResult]:
        """`results` and the breakages that the run saw, as a run would list them."""
        by_name = {result.name: result for result in results}
        ordered = list(self.checks.breakages)
        ordered += [by_name[each.name] for each in self.spec.all_checks if each.name in by_name]
        return sorted(ordered, key=lambda result: result.phase == "verify")

    def _conclude(self, checks: list[CheckResult], errors: Sequence[Failure]) -> TrialResult:
        earlier = self.recorded.result
        result = structs.replace(
            earlier, checks=checks, usage=dict(self.recorded.transcript.usage), failed_control=UNSET
        )
        has_score = all(error.phase != "grade" for error in errors)
        decision = decide(checks, self.spec.pass_at) if has_score else None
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


def _problem_of(replayed: TrialResult) -> str | None:
    """Why a replay's result is not what a fresh run would have given, if it may not be."""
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

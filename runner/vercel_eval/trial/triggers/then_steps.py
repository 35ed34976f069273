"""Performs the `then` steps of triggers, and keeps their changes apart from the agent's."""

from collections.abc import Sequence

import anyio
from anyio.abc import TaskGroup

from vercel_eval.checks.verdict import breakage_result
from vercel_eval.errors import Fault
from vercel_eval.records.types.trial_files import Intervention
from vercel_eval.spec.model import State, Step, Task, Trigger
from vercel_eval.spec.templates.conditions import condition_holds
from vercel_eval.spec.templates.rendering import TemplateError
from vercel_eval.text import as_text, is_identical
from vercel_eval.trial.auxiliary.outcomes import CheckOrStep, SuspectFailure
from vercel_eval.trial.context import Trial, perform_logged_step
from vercel_eval.trial.states import read_states
from vercel_eval.trial.work.tracker import WorkTracker

_LOG = "logs/triggers.log"
_BROKEN = "the steps of triggers still work"  # the name of the check that a failed step fails
_MAX_RECORDED = 64 * 2**20  # characters; the agent decides how often states are read and kept


class ThenSteps:
    """Runs `then` steps in `tasks`, so that they finish even if the agent's call is cancelled."""

    def __init__(self, trial: Trial, work: WorkTracker, tasks: TaskGroup) -> None:
        self._trial = trial
        self._work = work
        self._tasks = tasks
        self._ended: anyio.Event | None = None
        self._interventions = 0
        self._recorded_characters = 0

    @property
    def refusal(self) -> str | None:
        """Why the agent may make no more calls that have steps, if it may not."""
        if self._recorded_characters <= _MAX_RECORDED:
            return None
        return f"the calls of this trial are past the limit of {_MAX_RECORDED // 2**20} MiB in all"

    def start(self, triggers: Sequence[Trigger]) -> None:
        self._ended = anyio.Event()
        self._tasks.start_soon(self._perform, triggers, self._ended)

    async def wait(self) -> None:
        """Wait for the steps that have been started."""
        if self._ended:
            await self._ended.wait()

    async def _perform(self, triggers: Sequence[Trigger], ended: anyio.Event) -> None:
        trial = self._trial
        steps = [step for trigger in triggers for step in trigger.then]
        touched = _sandboxes_of(steps, trial.spec)
        states = _states_of(steps, touched, trial.spec)
        async with self._work.leaving_out(touched):
            before = (await read_states(states, trial.step_context(), trial.scope)).values
            for trigger in triggers:
                await self._perform_or_fail(trigger)
            after = (await read_states(states, trial.step_context(), trial.scope)).values
        changed = [it for it in before if it in after and not is_identical(before[it], after[it])]
        if changed:
            self._interventions += 1
            change = Intervention(*({it: side[it] for it in changed} for side in (before, after)))
            self._recorded_characters += len(as_text(list(change)))
            trial.readings |= change.as_readings(trial.last_seeded_turn, self._interventions)
        ended.set()

    async def _perform_or_fail(self, trigger: Trigger) -> None:
        """A step that fails counts against the agent, unless it also fails in the control."""
        trial = self._trial
        failure = await perform_then_steps(trial, trigger)
        if failure is None:
            return
        where = CheckOrStep.of_trigger(trigger.number)
        trial.suspect_failures.setdefault(where, failure)
        if not trial.is_stopped:
            trial.stopped_by = where
            trial.result.checks.append(
                breakage_result(_BROKEN, "grade", failure.detail, failure.at)
            )


async def perform_then_steps(trial: Trial, trigger: Trigger) -> SuspectFailure | None:
    """Perform the steps up to the first that fails, and return that failure."""
    for step in trigger.then:
        try:
            if not condition_holds(step.when, trial.scope):
                continue
            result = await perform_logged_step(trial, step, _LOG)
        except TemplateError as error:
            raise Fault(str(error), at=step.at) from None
        if result.failure and not step.may_fail:
            why = f"a step of trigger {trigger.number} failed: {result.failure}"
            return SuspectFailure(why, step.at, trial.path(_LOG), result.exit_code)
    return None


async def failures_of_unfired_steps(control: Trial) -> dict[CheckOrStep, SuspectFailure]:
    """Try the `then` steps that the control never fired, since an agent's call may fire them."""
    marks = [mark for call in control.transcript.calls for mark in call.triggers]
    fired = {mark.number for mark in marks if "then" in mark.effects}
    found = {}
    for trigger in control.spec.triggers:
        is_left = trigger.number not in fired and condition_holds(trigger.when, control.scope)
        if is_left and (failure := await perform_then_steps(control, trigger)):
            found[CheckOrStep.of_trigger(trigger.number)] = failure
    return found


def _states_of(steps: Sequence[Step], sandboxes: set[str], task: Task) -> list[State]:
    """Only the states that `steps` can change, since a program can act while they run."""
    called = {step.server for step in steps}
    if called <= task.mocks.keys():
        return [state for state in task.state.values() if state.step.server in called]
    return [
        it for it in task.state.values() if it.step.kind != "read" or it.step.sandbox in sandboxes
    ]


def _sandboxes_of(steps: Sequence[Step], task: Task) -> set[str]:
    """The sandboxes whose files `steps` can change."""
    hosts = {service.name: sandbox.name for sandbox, service in task.services}
    return task.with_reached(
        {step.sandbox or hosts.get(step.server or "", "") for step in steps} - {""}
    )

"""What happens between the turns of a conversation: checks, and then seed steps."""

from vercel_eval.agents.user import UserSide
from vercel_eval.checks.evaluation import not_applied
from vercel_eval.checks.verdict import breakage_result
from vercel_eval.errors import Location
from vercel_eval.records.types.trial_files import Intervention
from vercel_eval.records.types.trials import Ending
from vercel_eval.spec.model import Check
from vercel_eval.spec.templates.conditions import condition_holds
from vercel_eval.spec.templates.rendering import render_text
from vercel_eval.text import format_score, is_identical
from vercel_eval.trial.auxiliary.outcomes import CheckOrStep, SuspectFailure
from vercel_eval.trial.checking import apply_checks, checking_hooks
from vercel_eval.trial.context import SEED_LOG, Trial, perform_logged_step
from vercel_eval.trial.states import read_states
from vercel_eval.trial.work.tracker import WorkTracker

# The name of the failed check that is recorded when a conversation is stopped.
CONVERSATION_CHECK = "the conversation reaches its end"


async def open_conversation(trial: Trial, work: WorkTracker, user: UserSide | None) -> bool:
    """Record the greeting and the user's first message. False if the user ends it there."""
    agent = trial.spec.agent
    if agent.greeting:
        trial.transcript.add_greeting(render_text(agent.greeting, trial.scope))
    if user and trial.spec.user_opens:
        trial.prompt = await _ask_user(trial, work, user)
        if trial.prompt is None:
            return False
    trial.transcript.add_message("user", trial.prompt or "")
    return True


def note_ending(trial: Trial, ending: Ending) -> None:
    """Record what ended the conversation, unless something else has ended it already."""
    if trial.spec.agent.user:
        trial.result.ended_by = trial.result.ended_by or ("check" if trial.is_stopped else ending)


async def between_turns(trial: Trial, work: WorkTracker, user: UserSide | None) -> str | None:
    """Check the turn that the agent has ended, and seed the next.

    Returns the user's next message, or None if the conversation is over.
    """
    agent = trial.spec.agent
    turn = len(trial.transcript.responses)
    if user is None or turn >= agent.turns or trial.is_stopped:
        note_ending(trial, "user" if agent.user and agent.user.say else "max_turns")
        return None  # grade checks the last turn, once the agent's processes have ended
    await work.record()
    await _check_turn(trial, turn)
    needs = [check.test.needs for check in trial.spec.checks_after(turn)]
    if any(each.live_sandboxes or each.state for each in needs):  # a state may run a command
        await work.skip_changes()
    trial.current_location = agent.at
    if trial.is_stopped or trial.user_has_ended:
        return None
    if agent.user_tools:  # the user acts in the new turn's world, as a plan's `by: user` steps do
        await _prepare_turn(trial, work, turn + 1)
    message = None if trial.is_stopped else await _ask_user(trial, work, user)
    if message is None:
        return None
    work.turn = turn + 1
    await _prepare_turn(trial, work, turn + 1)
    return None if trial.is_stopped else message


async def _ask_user(trial: Trial, work: WorkTracker, user: UserSide) -> str | None:
    calls_before = len(trial.transcript.calls_by("user"))
    message = await user.next_message()
    if len(trial.transcript.calls_by("user")) > calls_before:
        await work.skip_changes()  # the files that the user's calls change are not the agent's work
    if message.ending:
        trial.user_has_ended = True
        note_ending(trial, message.ending)
    return message.text


async def _prepare_turn(trial: Trial, work: WorkTracker, turn: int) -> None:
    if trial.spec.seed_before(turn) and turn > trial.last_seeded_turn:
        await _seed_turn(trial, turn)
        await work.skip_changes()
    trial.current_location = trial.spec.agent.at


async def finish_remaining_turns(trial: Trial) -> None:
    """Run the steps and checks of the turns that are left, as if the agent were idle in them."""
    turns = [check.after_turn or 0 for check in trial.spec.checks]
    turns += [step.before_turn or 0 for step in trial.spec.seed]
    for turn in range(trial.last_checked_turn + 1, max(turns, default=0) + 1):
        if not trial.is_stopped:
            await _seed_turn(trial, turn)
        if trial.is_stopped:
            for check in trial.spec.checks_after(turn):
                _record_not_applied(
                    trial, check, f"turn {turn} never came", check.unreached == "skip"
                )
        else:
            await _check_turn(trial, turn)


async def _seed_turn(trial: Trial, turn: int) -> None:
    """Run the turn's seed steps, and record their changes so that none is put down to the agent."""
    if turn <= trial.last_seeded_turn:
        return
    trial.last_seeded_turn = turn
    if not trial.spec.seed_before(turn):
        return
    states = trial.spec.state.values()
    before = (await read_states(states, trial.step_context(), trial.scope)).values
    async with checking_hooks(trial).seeding(trial, turn):
        await _perform_seed_steps(trial, turn)
    after = (await read_states(states, trial.step_context(), trial.scope)).values
    changed = [it for it in before if it in after and not is_identical(before[it], after[it])]
    if changed:
        sides = ({name: side[name] for name in changed} for side in (before, after))
        trial.readings |= Intervention(*sides).as_readings(turn)


async def _perform_seed_steps(trial: Trial, turn: int) -> None:
    """A step that fails counts against the agent, which has had access to the sandbox by now."""
    for position, step in enumerate(trial.spec.seed):
        if step.before_turn != turn:
            continue
        trial.current_location = step.at
        if not condition_holds(step.when, trial.scope):
            continue
        result = await perform_logged_step(trial, step, SEED_LOG)
        if result.failure and not step.may_fail:
            where = CheckOrStep.of_step(position)
            why = f"a seed step for turn {turn} failed: {result.failure}"
            trial.suspect_failures[where] = SuspectFailure(
                why, step.at, trial.path(SEED_LOG), result.exit_code
            )
            _stop_conversation(trial, where, why, step.at)
            return


async def _check_turn(trial: Trial, turn: int) -> None:
    """Apply the checks that are due after `turn`, unless they have been applied already."""
    if turn <= trial.last_checked_turn:
        return
    trial.last_checked_turn = turn
    checks = trial.spec.checks_after(turn)
    was_answered = len(trial.transcript.responses) >= turn
    # A check on the last response would otherwise judge the answer of an earlier turn.
    unanswered = [
        check for check in checks if check.test.needs.responses == "last" and not was_answered
    ]
    for check in unanswered:
        _record_not_applied(trial, check, f"the agent gave no answer in turn {turn}", skip=False)
    due = [check for check in checks if check not in unanswered]
    if due:
        needed = {check.test.needs.state for check in due}
        states = [state for name, state in trial.spec.state.items() if name in needed]
        reading = await read_states(states, trial.step_context(), trial.scope)
        await apply_checks(trial, "grade", due, trial.sandboxes, reading.values)
    _stop_if_too_low(trial, checks, turn)


def _stop_if_too_low(trial: Trial, checks: list[Check], turn: int) -> None:
    scores = {result.name: result.score for result in trial.result.applied_checks}
    for check in checks:
        score = scores.get(check.name)
        if score is not None and score < (check.stop_below or 0):
            why = f"check `{check.name}` scored {format_score(score)}, below {check.stop_below:g}"
            stopped = f"the conversation was stopped after turn {turn}: {why}"
            _stop_conversation(trial, CheckOrStep.of_check(check.name), stopped, check.at)
            return


def _record_not_applied(trial: Trial, check: Check, why: str, skip: bool) -> None:
    trial.result.checks.append(not_applied(check, trial.scope, why, skip=skip))


def _stop_conversation(trial: Trial, where: CheckOrStep, why: str, at: Location) -> None:
    trial.stopped_by = where
    trial.result.checks.append(breakage_result(CONVERSATION_CHECK, "grade", why, at))

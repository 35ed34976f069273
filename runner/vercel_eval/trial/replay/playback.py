"""Plays an earlier trial's work in place of an agent."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

import anyio

from vercel_eval.agents.plan import plan
from vercel_eval.agents.protocol import Agent, Assignment, Stopped
from vercel_eval.checks.metrics import unmeasured
from vercel_eval.checks.protocol import Evidence
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.replay import Replay
from vercel_eval.records.types.trajectory import to_transcript
from vercel_eval.records.types.transcript import Entry, Transcript
from vercel_eval.records.types.trials import CheckResult, Failure, MetricResult
from vercel_eval.records.types.work import FileChange, Work
from vercel_eval.sandbox.link import SandboxLost
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import Check, Plan, State
from vercel_eval.trial.checking import CheckingHooks, Phase
from vercel_eval.trial.context import Trial
from vercel_eval.trial.phases import deploy, grade, run, seed, verify
from vercel_eval.trial.replay.comparison import Comparison
from vercel_eval.trial.replay.errors import CannotReplay
from vercel_eval.trial.replay.shown_records import ShownRecords
from vercel_eval.trial.replay.unknown_files import UnknownFiles, is_known
from vercel_eval.trial.states import StateValues, read_states
from vercel_eval.trial.turns import CONVERSATION_CHECK
from vercel_eval.trial.work.start import Seeding, changed_since, seeded_files, stored_seeding
from vercel_eval.trial.work_plan import UnrepeatableWork, has_unanswered_turn, plan_of_work

_CLOCK_SKEW = 600  # seconds by which the clock of a sandbox may differ from that of the runner


class Playback(CheckingHooks):
    """The phases and hooks of a replay, or of its proof.

    A phase raises `CannotReplay` where the replay differs from the run.

    The `known` results take the place of their checks. In the proof, every state must read as it
    did, and a check may read any file, since its result is compared with the run's.
    """

    def __init__(
        self,
        trial: Trial,
        replay: Replay,
        known: Iterable[CheckResult],
        *,
        is_proof: bool = False,
    ) -> None:
        self._trial = trial
        self._replay = replay
        self.steps: Plan = ()  # for a scripted agent, the recorded plan
        self._known = {result.name: result for result in known}
        self._changed_states = frozenset() if is_proof else replay.changed_states
        self._store = WorkStore(trial.run.folder.path)
        self._recorded = to_transcript(replay.trajectory)
        self._played = Transcript("plan")  # what the playback does, which no check sees
        self._unknown = UnknownFiles(trial, may_be_read=is_proof)
        self._ends_sooner = False  # a check has ended the conversation sooner than in the run
        self._has_played = False
        self._comparison = Comparison(trial, replay, self._changed_states)
        self._shown = ShownRecords(trial, replay, self._recorded)

    @property
    def phases(self) -> dict[str, Phase]:
        return {
            "deploy": deploy.deploy,
            "seed": self._seed,
            "run": self._run,
            "grade": partial(self._check, grade.grade),
            "verify": partial(self._check, verify.verify),
        }

    async def _seed(self, trial: Trial) -> None:
        await seed.seed(trial)
        instance = self._replay.instance
        for name, value in instance.saved.items():
            self._comparison.require_same(f"the saved value `{name}`", value, trial.scope.get(name))
        if not trial.spec.user_opens:
            self._comparison.require_same("the prompt", instance.prompt, trial.prompt)
        self._comparison.require_same_states("seed", trial.readings["seed"])
        if "1" in self._replay.start.seeded:
            await self._watch_seeded(1, await seeded_files(trial, 1))

    @asynccontextmanager
    async def seeding(self, trial: Trial, turn: int) -> AsyncIterator[None]:
        if str(turn) not in self._replay.start.seeded:
            yield
            return
        await self._unknown.require_unread()
        before = await seeded_files(trial, turn)
        yield
        after = await seeded_files(trial, turn)
        # The seed may have read unknown files, but all that it made from them is compared next.
        await self._unknown.mark_unread()
        await self._watch_seeded(turn, changed_since(before, after))

    async def _watch_seeded(self, turn: int, now: Seeding) -> None:
        start = self._replay.start
        then = stored_seeding(self._store, start.seeded[str(turn)])
        for name in sorted(then.keys() & now.keys() - self._replay.changed_sandboxes):
            await self._unknown.add_seeded(name, then[name], now[name], start.seeded_contents)

    async def _run(self, trial: Trial) -> None:
        await run.run(trial)
        earlier = self._replay.result
        ends_as_before = self._recorded.is_scripted and earlier.agent_ended
        if not (self._has_played or ends_as_before):
            raise CannotReplay(
                f"the work could not be played to its end: {trial.result.agent_ended}. "
                "Run the agent again"
            )
        self._comparison.require_same_calls(self._recorded, self._played)
        if self._ends_sooner:
            self._shown.show_turns(len(self._played.responses))
        else:
            self._shown.show_whole_trial()

    async def _check(self, phase: Phase, trial: Trial) -> Failure | None:
        try:
            failure = await phase(trial)
        except CannotReplay:
            raise
        except Exception:  # a placeholder may be why a check broke
            with suppress(SandboxLost):
                await self._unknown.require_unread()
            raise
        await self._unknown.require_unread()
        self._comparison.require_same_broken_services()
        return failure

    async def run_agent(self, trial: Trial, agent: Agent, assignment: Assignment) -> None:
        assignment.gateway.transcript = self._played
        if assignment.user_gateway:
            assignment.user_gateway.transcript = self._played
        if trial.spec.user_opens:
            trial.prompt = self._replay.instance.prompt
        assignment = replace(
            assignment, transcript=self._played, user=partial(self._end_turn, assignment.user)
        )
        if self._recorded.is_scripted or self._replay.work is None:
            await _play(assignment, self.steps)
        else:
            await self._play_work(assignment, self._replay.work)
        self._has_played = True

    async def _play_work(self, assignment: Assignment, work: Work) -> None:
        answers = self._recorded.responses
        last = max(len(answers) + has_unanswered_turn(self._recorded), 1)
        entries: list[list[Entry]] = [[] for _ in range(last)]
        answered = 0
        for entry in self._recorded.entries:
            entries[min(answered, last - 1)].append(replace(entry, is_response=False))
            answered += entry.is_response
        for turn in range(1, last + 1):
            changes, left_out, touched = (
                [it for it in each if min(it.turn, last) == turn]
                for each in (work.changes, work.left_out, work.touched)
            )
            own = Work(changes=changes, left_out=left_out, touched=touched)
            await self._play_turn(assignment, own, Transcript("plan", entries[turn - 1]))
            if turn <= len(answers) and await assignment.respond(answers[turn - 1]) is None:
                return

    async def _play_turn(self, assignment: Assignment, work: Work, calls: Transcript) -> None:
        own, left_out, touched = (
            [it for it in each if it.sandbox == assignment.spec.sandbox]
            for each in (work.changes, work.left_out, work.touched)
        )
        known = Work(changes=list(filter(is_known, own)))
        try:
            steps = plan_of_work(known, calls, self._trial.spec, self._store.content_path)
        except UnrepeatableWork as error:
            raise CannotReplay(f"{error}. Run the agent again") from None
        await self._unknown.require_unread()  # the previous turn's checks may have read one
        self._unknown.forget([*own, *work.left_out])
        changes = [*own, *touched, *left_out]
        inherited = await self._unknown.inherited_times(changes) if changes else {}
        if self._may_look_unchanged(own):
            with assignment.off_the_clock():
                await anyio.sleep(1)
        try:
            await _play(assignment, steps)
        except Stopped:
            self._comparison.require_same_calls(self._recorded, self._played)
            raise
        await self._unknown.mark_unread()
        if not changes:  # the agent's sandbox may then not exist
            return
        is_remade = not self._replay.start.has_shell  # only a service can have made the files
        await self._unknown.add_changes(left_out, left_out=True, is_remade=is_remade)
        unknown = [it for it in own if not is_known(it)]
        await self._unknown.add_changes(unknown, left_out=False, is_remade=is_remade)
        await self._unknown.restore_attributes(changes, self._working_period(), inherited)

    def _working_period(self) -> range:
        """The times, in nanoseconds, that a sandbox's clock may have shown as the agent worked."""
        began = datetime.fromisoformat(self._recorded.entries[0].time).timestamp()
        ended = began + self._replay.result.seconds
        return range(int(began - _CLOCK_SKEW) * 10**9, int(ended + _CLOCK_SKEW) * 10**9)

    def _may_look_unchanged(self, changes: list[FileChange]) -> bool:
        """Whether a cache that goes by size and whole seconds, as Python's, could miss an edit."""
        has_run_programs = self._replay.start.seeded or self._played.responses
        return bool(has_run_programs) and any(
            it.before and it.after and it.after.kind == "file" and it.before.size == it.after.size
            for it in changes
        )

    async def _end_turn(
        self, user: Callable[[float], Awaitable[str | None]], seconds_left: float
    ) -> str | None:
        trial = self._trial
        turn = len(self._played.responses)
        answers = self._recorded.responses
        self._comparison.require_same_calls(self._recorded, self._played)
        recorded = answers[turn - 1] if turn <= len(answers) else None
        self._comparison.require_same(f"answer {turn}", recorded, self._played.responses[-1])
        self._shown.show_turns(turn)
        goes_on = turn < len(answers) or has_unanswered_turn(self._recorded)
        was_stopped = any(it.name == CONVERSATION_CHECK for it in self._replay.first.results)
        trial.user_has_ended = not goes_on and not was_stopped
        message = await user(seconds_left)
        if message is not None and not goes_on:
            raise CannotReplay(
                f"the run stopped the conversation after turn {turn}, and now it goes on. "
                "Run the agent again"
            )
        self._ends_sooner = message is None and goes_on
        return message

    def evidence(self, evidence: Evidence) -> Evidence:
        return self._shown.evidence(evidence)

    def known_result(self, check: Check) -> CheckResult | None:
        known = self._known.get(check.name)
        if not (known and self._ends_sooner) or known.skipped:
            return known
        if check.test.needs.model and check.is_metric:
            return unmeasured(check, "it cannot be redone: the conversation now ends sooner")
        if isinstance(known, MetricResult) and known.is_missing:
            return known
        if check.test.needs.model:
            raise CannotReplay(
                f"the conversation now ends sooner, so check `{check.name}` would judge another "
                "one. Run the agent again"
            )
        return None

    async def doubt_about_metric(self) -> str | None:
        try:
            await self._unknown.require_unread()
        except CannotReplay as error:
            return f"it cannot be redone: {error}"
        return None

    async def read_states(
        self, trial: Trial, phase: str, states: Iterable[State], sandboxes: Mapping[str, Sandbox]
    ) -> StateValues:
        states = list(states)
        context = trial.step_context(sandboxes)
        if phase != "grade" or self._ends_sooner:
            return await read_states(states, context, trial.scope)
        await self._unknown.require_unread()
        same = [state for state in states if state.name not in self._changed_states]
        reading = await read_states(same, context, trial.scope)
        try:
            self._comparison.require_same_states(phase, reading.values)
        except CannotReplay:
            await self._unknown.require_unread()  # an unknown file is the likelier cause
            raise
        # A state that gives the same value may still have copied a placeholder.
        await self._unknown.require_unread(only_placeholders=True)
        await self._unknown.mark_unread()
        changed = [state for state in states if state.name in self._changed_states]
        more = await read_states(changed, context, trial.scope)
        return StateValues(reading.values | more.values, reading.unreadable + more.unreadable)


async def _play(assignment: Assignment, steps: Plan) -> None:
    await plan(replace(assignment, spec=replace(assignment.spec, plan=steps)))

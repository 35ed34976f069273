"""Records the agent's work in `Trial.work`, turn by turn."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

import anyio
from msgspec import structs

from vercel_eval.agents.registry import kind_of
from vercel_eval.errors import Fault, explain
from vercel_eval.records.types.work import Work
from vercel_eval.sandbox.frames import TrackRequest, Zone
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.spec.deadlines import WORK_SECONDS
from vercel_eval.text import clip, printable
from vercel_eval.trial.context import Trial
from vercel_eval.trial.work.agent_files import AgentFiles
from vercel_eval.trial.work.scope import track_requests
from vercel_eval.trial.work.storing import ScanResult
from vercel_eval.trial.work.withheld_skills import WithheldSkills
from vercel_eval.workers.pool import WorkerLost
from vercel_eval.workers.process import LimitExceeded


class WorkTracker:
    """Scans the sandboxes for changes. Does nothing in a trial that keeps no work.

    A scan that fails marks the work as incomplete. That is a `Fault` only if the agent cannot have
    caused it, and a check reads the work.
    """

    def __init__(self, trial: Trial) -> None:
        self.turn = 1  # the turn under which changes are recorded
        self.agent_files = AgentFiles(trial.spec, trial.sandboxes)
        self._withheld = None
        if trial.spec.withholds_skills and (own := trial.sandboxes.get(trial.spec.agent.sandbox)):
            is_isolated = trial.run.backend.isolation != "none"
            self._withheld = WithheldSkills(trial.spec, own, is_isolated=is_isolated)
        self._trial = trial
        self._is_needed = any(check.test.needs.work for check in trial.spec.checks_and_metrics)
        is_wanted = trial.run.hooks.keeps_work or not kind_of(trial.spec.player).is_scripted
        # By sandbox. A sandbox is dropped once a scan fails, since its later changes are unknown.
        self._tracked: dict[str, TrackRequest] = {}
        self._keeps_work = self._is_needed or is_wanted
        if self._keeps_work and trial.deployed:
            requests = track_requests(trial.spec, trial.run.backend.isolation)
            # A sandbox that was never created has no changes, so the work is complete without it.
            self._tracked = {name: it for name, it in requests.items() if name in trial.deployed}
        self._seconds_left = WORK_SECONDS

    async def start(self) -> None:
        """Take note of the files as they are before the agent acts."""
        if not self._keeps_work:
            return
        trial = self._trial
        trial.work = Work(changes=[], is_isolated=trial.run.backend.isolation != "none")
        await self._scan_all(is_first=True, is_silent=True)
        if self._is_needed and self._work.incomplete:
            raise Fault(f"a check reads the work, which cannot be kept: {self._work.incomplete}")

    def abandon(self) -> None:
        """Note that the last turn will never be recorded."""
        for name in list(self._tracked):
            self._stop_tracking(name, "the trial ended before all of it was kept")

    async def skip_changes(self) -> None:
        """Leave out what has changed since the last scan, because the runner did it."""
        await self._scan_all(is_silent=True)

    async def begin_turn(self, *, is_first: bool) -> None:
        """Take out the skills that the agent must do without, and put in its own files."""
        if self._withheld:
            await self._withheld.take_out(is_first_turn=is_first)
            await self.skip_changes()
        await self.agent_files.place(is_first_turn=is_first)

    async def record(self, *, is_last: bool = False) -> None:
        """Add what a turn has changed and store its contents. Withheld skills then come back."""
        await self._scan_all(is_last=is_last)
        if self._withheld:
            await self._withheld.put_back()
            if not is_last:
                await self.skip_changes()

    @asynccontextmanager
    async def leaving_out(self, sandboxes: Collection[str]) -> AsyncIterator[None]:
        """In the middle of a turn, leave out what the block changes in `sandboxes`."""
        await self.agent_files.take_out()
        await self._scan_all(only=sandboxes)
        yield
        await self._scan_all(only=sandboxes, is_silent=True)
        await self.agent_files.place(is_first_turn=False)

    async def _scan_all(
        self,
        *,
        is_first: bool = False,
        is_silent: bool = False,
        is_last: bool = False,
        only: Collection[str] | None = None,
    ) -> None:
        started = anyio.current_time()
        for name in [it for it in self._tracked if only is None or it in only]:
            found = ScanResult(self._trial.run.folder, name, self.turn)
            try:
                with anyio.fail_after(started + self._seconds_left - anyio.current_time()):
                    if not is_silent and only is None:  # in a turn, the agent is running
                        await self._note_running_processes(name, is_last)
                    await self._scan(name, found, is_first, is_silent, is_last)
            except TimeoutError:
                self._stop_tracking(
                    name, f"keeping it took more than the limit of {WORK_SECONDS:g}s"
                )
            except (Fault, OperationFailed, LimitExceeded) as error:
                self._stop_tracking(name, f"the files of sandbox `{name}` cannot be read: {error}")
            except (OSError, WorkerLost) as error:
                problem = f"the agent's work cannot be stored: {explain(error)}"
                self._stop_tracking(name, problem)
                if self._is_needed:
                    raise Fault(problem) from None
            self._update(
                changes=self._work.changes + found.changes("kept"),
                left_out=self._work.left_out + found.changes("listed"),
                touched=self._work.touched + found.changes("touched"),
            )
        self._seconds_left -= anyio.current_time() - started

    async def _scan(
        self, name: str, found: ScanResult, is_first: bool, is_silent: bool, is_last: bool
    ) -> None:
        link = self._trial.sandboxes[name].link
        if is_first:
            await link.ask("track", **self._tracked[name])
        while True:
            page = await link.ask("changes", is_silent=is_silent, is_last=is_last)
            await found.add(page["changes"])
            for zone, problem in page["problems"].items():
                self._note_problem(zone, problem)
            if page["is_done"]:
                return

    async def _note_running_processes(self, name: str, is_last: bool) -> None:
        spec = self._trial.spec
        if name != spec.agent.sandbox or self._work.left_running:
            return
        sandbox = self._trial.sandboxes[name]
        were_killed = is_last and not spec.agent.keep_processes
        if kind_of(spec.player).is_service:
            self._update(left_running=True)
        elif sandbox.live_commands["agent"] and not were_killed:
            self._update(left_running=(await sandbox.link.ask("survivors", group="agent"))["any"])

    def _stop_tracking(self, name: str, problem: str) -> None:
        del self._tracked[name]
        self._note_problem("kept", problem)

    def _note_problem(self, zone: Zone, problem: str) -> None:
        problem = printable(clip(self._trial.run.folder.redactor.text(problem), 300))
        if zone == "kept":
            self._update(incomplete=self._work.incomplete or problem)
        else:
            self._update(left_out_incomplete=self._work.left_out_incomplete or problem)

    @property
    def _work(self) -> Work:
        assert self._trial.work
        return self._trial.work

    def _update(self, **fields: object) -> None:
        self._trial.work = structs.replace(self._work, **fields)

"""Shows a run while it goes: live phases on a terminal, plain lines elsewhere."""

import time
from collections import Counter
from typing import TYPE_CHECKING

from vercel_eval.records.types.events import (
    Event,
    ImageBuild,
    ImageOutput,
    ImageStep,
    ModelUsage,
    Notice,
    PhaseEnd,
    PhaseStart,
    RunEnd,
    RunStart,
    TrialEnd,
    TrialRetry,
)
from vercel_eval.report.terminal.screen import Screen, phase_line, status_span
from vercel_eval.text import clip, plural, printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live
    from rich.spinner import Spinner

_MAX_LISTED_TRIALS = 20  # in a larger run, trials that pass are only counted
_TALLIES_PER_RUN = 10  # how often a larger run prints its counts without a live display
_MAX_COMMAND = 140  # characters, about one line of a CI log
_BAR_WIDTH = 24
_SPINNER_WIDTH = 34  # columns taken by the spinner, the phase and its time


class Progress:
    """An observer that prints a run's progress. Call it with each event, then `close` it."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._live: Live | None = None
        self._planned = 1
        self._finished_earlier = 0
        self._run_began = 0.0
        self._counts: Counter[str] = Counter()
        self._phase = ""
        self._phase_began = 0.0
        self._build_output = ""  # the latest line of a build's output
        self._running: set[str] = set()
        self._spending = ""

    def __call__(self, event: Event) -> None:
        match event:
            case RunStart():
                self._start(event)
            case Notice():
                self._screen.line(("note: ", "yellow"), event.message)
            case ImageBuild():
                self._screen.line((f"  building image {event.image}", "dim"))
            case ImageStep() if not self._live:
                command = clip(" ".join(event.command.split()), _MAX_COMMAND)
                self._screen.line(f"  {event.image}: $ {command}")
            case ImageOutput():
                last_line = event.text.strip().rpartition("\n")[2]
                self._build_output = last_line or self._build_output
            case ModelUsage():
                self._spending = _spending(event)
            case PhaseStart():
                self._running.add(event.trial)
                self._phase = event.phase
                self._phase_began = time.monotonic()
                self._build_output = ""
            case PhaseEnd() if self._planned == 1:
                self._phase = ""
                self._screen.line(*phase_line(event.phase, event.status, event.seconds))
            case TrialEnd() if self._planned > 1:
                self._running.discard(event.trial)
                self._counts[event.status] += 1
                self._show_end(event)
            case TrialRetry():
                self._screen.line(("  retry ", "yellow"), f" {event.trial}: error in {event.phase}")

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _start(self, event: RunStart) -> None:
        self._planned = event.planned
        self._finished_earlier = event.finished
        self._run_began = time.monotonic()
        specs = event.specs
        subject = specs[0].name if len(specs) == 1 else plural(len(specs), "spec")
        details = f" on {event.backend['name']} (isolation: {event.isolation})"
        if event.planned > 1:
            details += f", {event.planned} trials"
        if event.finished:
            details += f", {event.finished} finished earlier"
        self._screen.line((subject, "bold"), details)
        if self._screen.is_live:
            self._start_live_display()

    def _start_live_display(self) -> None:
        from rich.live import Live
        from rich.spinner import Spinner

        spinner = Spinner("dots")
        self._live = Live(
            console=self._screen.console,
            get_renderable=lambda: self._bar() if self._planned > 1 else self._phase_view(spinner),
            transient=True,
            refresh_per_second=8,
            # The Ray driver redirects stdout itself, and two redirections would undo each other.
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()

    def _show_end(self, event: TrialEnd) -> None:
        is_large = self._planned > _MAX_LISTED_TRIALS
        if event.status != "pass" or not is_large:
            self._screen.line("  ", status_span(event.status, 6), f" {event.trial}")
        if is_large and not self._live:
            trials_per_tally = self._planned // _TALLIES_PER_RUN
            if self._counts.total() % trials_per_tally == 0:
                self._screen.line(f"  {self._tally()}")

    @property
    def _finished(self) -> int:
        return self._finished_earlier + self._counts.total()

    def _tally(self) -> str:
        parts = [f"{self._finished}/{self._planned}"]
        parts += [f"{self._counts[word]} {word}" for word in ("pass", "fail", "error")]
        if self._spending and not self._live:
            parts.append(self._spending)
        timed = self._counts.total()
        if timed:
            seconds_each = (time.monotonic() - self._run_began) / timed
            seconds_left = (self._planned - self._finished) * seconds_each
            minutes, seconds = divmod(int(seconds_left), 60)
            parts.append(f"about {minutes}m{seconds:02}s left")
        return "  ".join(parts)

    def _bar(self) -> "RenderableType":
        from rich.text import Text

        filled = _BAR_WIDTH * self._finished // self._planned
        done = ("━" * filled, "cyan")
        to_do = ("─" * (_BAR_WIDTH - filled), "dim")
        activity = f"\n  {len(self._running)} running  {self._spending}".rstrip()
        return Text.assemble("  ", done, to_do, f" {self._tally()}", (activity, "dim"))

    def _phase_view(self, spinner: "Spinner") -> "RenderableType":
        from rich.text import Text

        if not self._phase:
            return Text()
        width = max(0, self._screen.console.width - _SPINNER_WIDTH)
        output = printable(self._build_output or self._spending)[:width]
        seconds = time.monotonic() - self._phase_began
        spinner.text = Text.assemble(f"{self._phase:<21}{seconds:.1f}s  ", (output, "dim"))
        return spinner


def _spending(event: ModelUsage) -> str:
    used = event.total
    tokens = f"{used.prompt_tokens + used.completion_tokens:,} tokens"
    if not used.cost_usd:
        return tokens
    return f"{tokens}  ${used.cost_usd:,.4f}{' (partial)' if event.is_partial else ''}"


class QuietProgress(Progress):
    """Progress for a series of runs whose trials are mostly meant to fail.

    Trials are counted but not listed, phases are not shown, and each notice is printed only once.
    """

    def __init__(self, screen: Screen) -> None:
        super().__init__(screen)
        self._notices: set[str] = set()

    def __call__(self, event: Event) -> None:
        match event:
            case RunEnd():
                self.close()
                self._counts.clear()
            case TrialEnd():
                self._running.discard(event.trial)
                self._counts[event.status] += 1
            case PhaseEnd():
                pass
            case Notice():
                if event.message not in self._notices:
                    self._notices.add(event.message)
                    super().__call__(event)
            case _:
                super().__call__(event)


class BuildProgress(Progress):
    """Prints only image builds and notices, and never starts a live display."""

    def __call__(self, event: Event) -> None:
        if isinstance(event, Notice | ImageBuild | ImageStep):
            super().__call__(event)

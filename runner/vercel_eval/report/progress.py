"""Shows a run while it goes: live phases on a terminal, plain lines elsewhere."""

import time
from collections import Counter
from typing import TYPE_CHECKING

from vercel_eval.records.results import Record
from vercel_eval.report.screen import Screen, phase_line, status
from vercel_eval.text import clip, plural, printable

if TYPE_CHECKING:
    from rich.console import RenderableType
    from rich.live import Live

MAX_LISTED = 20  # in a larger run, trials that pass are only counted


class Progress:
    """Call it with each event."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._live: Live | None = None
        self._total, self._earlier, self._began = 1, 0, 0.0
        self._counts: Counter[str] = Counter()
        self._phase, self._since, self._note = "", 0.0, ""

    def __call__(self, event: Record) -> None:
        match event["type"]:
            case "run.start":
                self._start(event)
            case "notice":
                self._screen.line(("note: ", "yellow"), event["message"])
            case "image.build":
                self._screen.line((f"  building image {event['image']}", "dim"))
            case "image.step" if not self._live:
                self._screen.line(f"  {event['image']}: $ {clip(' '.join(event['command'].split()), 140)}")
            case "image.output":
                self._note = event["text"].strip().rpartition("\n")[2] or self._note
            case "phase.start":
                self._phase, self._since, self._note = event["phase"], time.monotonic(), ""
            case "phase.end" if self._total == 1:
                self._phase = ""
                self._screen.line(*phase_line(event["phase"], event["status"], event["seconds"]))
            case "trial.end" if self._total > 1:
                self._count(event)
            case "trial.retry":
                self._screen.line(("  retry ", "yellow"), f" {event['trial']}: error in {event['phase']}")

    def _start(self, event: Record) -> None:
        self._total, self._earlier, self._began = event["planned"], event["finished"], time.monotonic()
        specs = event["specs"]
        what = specs[0]["name"] if len(specs) == 1 else plural(len(specs), "spec")
        trials = f", {self._total} trials" if self._total > 1 else ""
        trials += f", {self._earlier} finished earlier" if self._earlier else ""
        self._screen.line((what, "bold"), f" on {event['backend']['name']} (isolation: {event['isolation']}){trials}")
        if self._screen.is_live:
            from rich.live import Live
            from rich.spinner import Spinner

            self._spinner = Spinner("dots")
            self._live = Live(
                console=self._screen.console, get_renderable=self._view, transient=True, refresh_per_second=8
            )
            self._live.start()

    def _count(self, event: Record) -> None:
        self._counts[event["status"]] += 1
        if event["status"] != "pass" or self._total <= MAX_LISTED:
            self._screen.line("  ", status(event["status"], 6), f" {event['trial']}")
        if not self._live and self._total > MAX_LISTED and self._counts.total() % (self._total // 10) == 0:
            self._screen.line(f"  {self._tally()}")

    def _tally(self) -> str:
        done = self._counts.total()
        left = (self._total - self._earlier - done) * (time.monotonic() - self._began) / done if done else None
        counts = "  ".join(f"{self._counts[word]} {word}" for word in ("pass", "fail", "error"))
        estimate = "" if left is None else f"  about {int(left // 60)}m{int(left % 60):02}s left"
        return f"{self._earlier + done}/{self._total}  {counts}{estimate}"

    def _view(self) -> "RenderableType":
        from rich.text import Text

        if self._total > 1:
            filled = 24 * (self._earlier + self._counts.total()) // self._total
            return Text.assemble("  ", ("━" * filled, "cyan"), ("─" * (24 - filled), "dim"), f" {self._tally()}")
        note = printable(self._note)[: max(0, self._screen.console.width - 34)]
        self._spinner.text = Text.assemble(f"{self._phase:<21}{time.monotonic() - self._since:.1f}s  ", (note, "dim"))
        return self._spinner if self._phase else Text()

    def close(self) -> None:
        if self._live:
            self._live.stop()

"""Shows a finished run."""

import shlex
from pathlib import Path

from vercel_eval.errors import Location
from vercel_eval.records.results import Record
from vercel_eval.records.runs import StoredRun
from vercel_eval.records.statistics import summarize
from vercel_eval.records.transcript import Transcript
from vercel_eval.report.problems import show_source
from vercel_eval.report.screen import Screen, phase_line, status
from vercel_eval.report.summary import show_summary
from vercel_eval.text import brief, clip, plural, points

LOG_LINES = 12
MAX_EXPLAINED = 5
_ADVICE = {
    "build": "fix the image and run again; a failed build is never cached",
    "deploy": "check the service's command and its `ready` step",
    "seed": "fix the step or the state; the agent never started",
    "run": "the harness broke, not the agent, so there is no score; run again",
    "grade": "fix the check; there is no score",
    "verify": "the result could not be confirmed, so there is no score; run again",
    "cleanup": "the score stands; `vercel-eval cleanup` removes what is left",
}


def _log_end(path: Path) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - 8192))
            lines = file.read().decode(errors="replace").rstrip().splitlines()
    except OSError:
        return ""
    return "\n".join(clip(line, 300) for line in lines[-LOG_LINES:])


def show_checks(screen: Screen, trial: Record) -> None:
    for check in trial["checks"]:
        extra = " (verify)" if check["phase"] == "verify" else ""
        screen.line("  ", ("✓ ", "green") if check["passed"] else ("✗ ", "red"), check["name"], (extra, "dim"))
        if not check["passed"]:
            screen.block(check["detail"], "    | ")


def show_failure(screen: Screen, trial: Record, folder: Path, run: str) -> None:
    failure = trial["failure"]
    first, _, rest = failure["message"].partition("\n")
    if trial["status"] == "fail":  # its checks have been shown with their details
        first, rest = first.partition(" failed: ")[0] + " failed" * (" failed: " in first), ""
    if failure["phase"] == "seed" and failure["logs"]:  # the log below has the same output
        rest = ""
    screen.line(status(trial["status"]), " in ", (failure["phase"], "bold"), f": {first}")
    screen.block(rest, "  | ")
    if failure["at"]:
        screen.line(f"  at {(at := Location(**failure['at']))}")
        show_source(screen, at)
    for name in failure["logs"][:2]:
        screen.line(f"  end of {folder / name}:")
        screen.block(_log_end(folder / name), "  | ")
    if trial["status"] == "error":
        screen.line(("  next: ", "cyan"), _ADVICE[failure["phase"]])
    elif trial["status"] == "fail":
        screen.line(
            ("  next: ", "cyan"), f"see what the agent did: vercel-eval show {run} --trial {shlex.quote(trial['id'])}"
        )


def show_trial(screen: Screen, trial: Record, folder: Path, run: str) -> None:
    show_checks(screen, trial)
    if trial["agent_ended"]:
        screen.block(trial["agent_ended"], "  ! ", "yellow")
    for artifact in trial.get("artifacts", ()):
        if artifact["problem"]:
            screen.block(f"artifact `{artifact['path']}` was not collected: {artifact['problem']}", "  ! ", "yellow")
    if trial["failure"]:
        show_failure(screen, trial, folder, run)


def show_phases(screen: Screen, trial: Record) -> None:
    for phase in trial["phases"]:
        screen.line(*phase_line(phase["name"], phase["status"], phase["seconds"]))


def show_trajectory(screen: Screen, trajectory: Record) -> None:
    for entry in Transcript.from_atif(trajectory).entries:
        if entry.message:
            screen.line((f"  {entry.source}:", "bold"))
            screen.block(clip(entry.message, 2000), "  | ")
        for call in entry.calls:
            screen.line(
                "  ", ("→ ", "green") if call.ok else ("✗ ", "red"), (call.tool, "bold"), f" {brief(call.args)}"
            )
            screen.block(clip(call.text, 600), "    | ", "dim")


def show_result(screen: Screen, result: Record, folder: Path) -> None:
    trials, run = result["trials"], result["run"]
    explained = trials if len(trials) == 1 else [each for each in trials if each["status"] in ("fail", "error")]
    for trial in explained[:MAX_EXPLAINED]:
        screen.line()
        if len(trials) > 1:
            screen.line((trial["id"], "bold"))
        show_trial(screen, trial, folder, run)
    if len(explained) > MAX_EXPLAINED:
        screen.line()
        screen.line(f"… and {len(explained) - MAX_EXPLAINED} more: vercel-eval show {run} --trial ID")
    screen.line()
    if len(trials) > 1:
        show_summary(screen, summarize(trials))  # a stored summary may be an older version's
        screen.line()
    if result.get("problem"):
        screen.line(("problem: ", "red"), result["problem"])
        if any(each["state"] in ("recorded", "leaked") for each in StoredRun(folder).resources()):
            screen.line(f"  vercel-eval cleanup {run} removes what is left")
    if kept := [trial for trial in trials if trial["kept"]]:
        screen.line("Sandboxes were stopped and kept. To open or remove them:")
        for trial in kept[:MAX_EXPLAINED]:
            for sandbox in trial["kept"]:
                screen.line(
                    f"  vercel-eval shell {run} {sandbox}" + (f" --trial {trial['id']}" if len(trials) > 1 else "")
                )
        screen.line(f"  vercel-eval cleanup {run}")
    if cost := result.get("sandbox_cost"):
        screen.line(f"The sandboxes cost an estimated ${cost['usd_min']:.4f} to ${cost['usd_max']:.4f}.")
    score = trials[0]["score"] if len(trials) == 1 else None
    screen.line(
        status(result["status"]),
        "" if score is None else f"  score {points(score)}",
        f"  {result['seconds']:.2f}s" if "seconds" in result else "",
        (f"  records: {folder}", "dim"),
    )


def show_preview(screen: Screen, preview: Record) -> None:
    for spec in preview["specs"]:
        screen.line((spec["name"], "bold"), "" if spec["case"] == "default" else f" (shown for case {spec['case']})")
        for phase, lines in spec["phases"].items():
            for index, line in enumerate(lines):
                screen.line((f"  {'' if index else phase:<8}", "cyan"), line)
    for notice in preview["notices"]:
        screen.line(("note: ", "yellow"), notice)
    trials, sandboxes = plural(preview["trials"], "trial"), plural(preview["sandboxes"], "sandbox")
    screen.line(
        f"Dry run: {trials} would create {sandboxes} on {preview['backend']}, besides builders. Nothing was done."
    )

"""Shows what `run --dry-run` found."""

from vercel_eval.execution.dry_run import Preview
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.text import plural


def show_preview(screen: Screen, preview: Preview) -> None:
    for spec in preview.specs:
        case = "" if spec.case == "default" else f" (shown for case {spec.case})"
        screen.line((spec.name, "bold"), case)
        for phase, lines in spec.phases.items():
            for index, line in enumerate(lines):
                label = phase if index == 0 else ""
                screen.line((f"  {label:<8}", "cyan"), line)
    for notice in preview.notices:
        screen.line(("note: ", "yellow"), notice)
    trials = plural(preview.trials, "trial")
    sandboxes = plural(preview.sandboxes, "sandbox")
    screen.line(
        f"Dry run: {trials} would create {sandboxes} on {preview.backend}, besides builders. "
        "Nothing was done."
    )

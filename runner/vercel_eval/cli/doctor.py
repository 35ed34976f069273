"""`vercel-eval doctor`."""

import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path

import anyio
import click

from vercel_eval.backends.doctor import Diagnosis, diagnose, run_probe
from vercel_eval.backends.probe import ProbeResult
from vercel_eval.backends.protocol import Settings
from vercel_eval.backends.registry import BACKENDS
from vercel_eval.cli.common.options import backend_options
from vercel_eval.cli.common.output import print_json
from vercel_eval.cli.common.signals import exit_code, run_interruptibly
from vercel_eval.errors import Refusal
from vercel_eval.report.terminal.screen import Screen, status_span
from vercel_eval.spec.suite import load_all
from vercel_eval.text import suggest
from vercel_eval.version import __version__

_DEFAULT_LIVE_BACKEND = "vercel"
_EXIT_UNUSABLE = 2
_EXIT_PROBE_FAILED = 3


def _versions() -> dict[str, str]:
    return {
        "vercel-eval": __version__,
        "Python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
    }


def _show_diagnosis(screen: Screen, name: str, diagnosis: Diagnosis) -> None:
    usable = ("not usable", "red") if diagnosis.problem else ("usable", "green")
    screen.line((name, "bold"), ": ", usable)
    screen.block(diagnosis.problem or "", "  ")
    states = dict(diagnosis.installed)
    for variable, is_set in diagnosis.variables.items():
        states[variable] = "set" if is_set else "not set"
    screen.table([[what, state] for what, state in states.items()], "  ")
    for spec in diagnosis.specs:
        fits = ("fits", "green") if spec.fits else ("does not fit", "red")
        screen.line(f"  {spec.path}: ", fits)
        screen.block("\n".join(spec.refusals), "    ")
        screen.block("\n".join(spec.notices), "    notice: ")
    screen.line()


def _show_probe(screen: Screen, results: Sequence[ProbeResult], versions: dict[str, str]) -> None:
    """Print the results as a Markdown table, for pasting into a bug report."""
    screen.line(f"| {'probe':<18} | {'result':<11} | seconds | detail |")
    screen.line(f"|{'-' * 20}|{'-' * 13}|--------:|--------|")
    for each in results:
        seconds = f"{each.seconds:.2f}" if each.result in ("ok", "failed") else ""
        detail = each.detail.replace("|", r"\|")
        screen.line(
            f"| {each.name:<18} | ",
            status_span(each.result, 11),
            f" | {seconds:>7} | {detail:<6} |",
        )
    screen.line()
    screen.line(", ".join(f"{what}: {version}" for what, version in versions.items()))


def _print_as_json(diagnoses: Mapping[str, Diagnosis], results: Sequence[ProbeResult]) -> None:
    backends = {
        name: {"usable": not diagnosis.problem, **asdict(diagnosis)}
        for name, diagnosis in diagnoses.items()
    }
    probes = [asdict(each) for each in results]
    print_json({"versions": _versions(), "backends": backends, "probes": probes or None})


def _probe(settings: Settings) -> tuple[list[ProbeResult], int]:
    """Run the probe, and warn of any sandbox that it left. Returns the results and exit code."""
    errors = Screen(sys.stderr)
    report, signal = run_interruptibly(partial(run_probe, settings), errors)
    if report.left:
        errors.line(("may be left: ", "red"), ", ".join(report.left))
        command = f"vercel-eval cleanup {report.run} --backend {settings['name']}"
        errors.line(f"to remove sandboxes: {command}")
    if signal:
        return report.results, exit_code("interrupted", signal)
    if any(each.result != "ok" for each in report.results):
        return report.results, _EXIT_PROBE_FAILED
    return report.results, 0


@click.command()
@click.argument("paths", metavar="[SPEC...]", nargs=-1, type=click.Path(path_type=Path))
@backend_options
@click.option(
    "--live",
    is_flag=True,
    help="Try real sandboxes, on your Vercel account unless --backend is given.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def doctor(paths: tuple[Path, ...], settings: dict[str, str], live: bool, as_json: bool) -> int:
    """Show what each backend has and lacks here, and whether each SPEC fits it.

    Nothing is created without --live. The values of credentials are never shown.
    """
    if live and not settings:
        settings = {"name": _DEFAULT_LIVE_BACKEND}
    chosen = settings.get("name")
    if chosen and chosen not in BACKENDS:
        raise Refusal(f"there is no backend `{chosen}`; {suggest(chosen, BACKENDS)}")
    specs = load_all(paths, {})
    screen = Screen(sys.stdout)

    names = [chosen] if chosen else list(BACKENDS)
    diagnoses = {name: anyio.run(diagnose, settings or {"name": name}, specs) for name in names}
    if not as_json:
        for name, diagnosis in diagnoses.items():
            _show_diagnosis(screen, name, diagnosis)

    results: list[ProbeResult] = []
    code = 0
    if chosen and not diagnoses[chosen].all_is_well:
        code = _EXIT_UNUSABLE
    elif chosen and live:
        results, code = _probe(settings)
        if not as_json:
            versions = {"backend": chosen} | _versions() | diagnoses[chosen].installed
            _show_probe(screen, results, versions)
    if as_json:
        _print_as_json(diagnoses, results)
    return code

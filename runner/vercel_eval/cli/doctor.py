"""`vercel-eval doctor`."""

import os
import platform
import re
import shutil
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import anyio
import click

from vercel_eval.backends.docker.client import capacity
from vercel_eval.backends.local import bubblewrap
from vercel_eval.backends.protocol import Settings
from vercel_eval.backends.registry import BACKENDS, client
from vercel_eval.backends.vercel import credentials
from vercel_eval.cli.options import backend_options
from vercel_eval.cli.output import print_json
from vercel_eval.cli.signals import run_interruptibly
from vercel_eval.engine.probe import Probe, Step
from vercel_eval.errors import Fault, Refusal, explain
from vercel_eval.report.screen import Screen, status
from vercel_eval.spec.model import Spec
from vercel_eval.spec.suite import load_all
from vercel_eval.text import suggest
from vercel_eval.version import __version__

_VERCEL_ID = r"\b(?:team|prj|sbx|snap|cmd)_[A-Za-z0-9]{8,}"


@dataclass
class Findings:
    installed: dict[str, str] = field(default_factory=dict)
    variables: dict[str, bool] = field(default_factory=dict)  # whether each is set
    problem: str | None = None  # why the backend cannot be used
    specs: list[dict[str, Any]] = field(default_factory=list)


async def _local(settings: Settings, findings: Findings) -> None:
    obstacle = bubblewrap.obstacle()
    findings.installed["bubblewrap"] = obstacle or "works"
    if obstacle and settings.get("isolation") == "bubblewrap":
        raise Refusal(f"--isolation bubblewrap: {obstacle}")


async def _docker(settings: Settings, findings: Findings) -> None:
    findings.installed["docker"] = shutil.which("docker") or "not found"
    cpus, memory, _ = await capacity()
    findings.installed["engine"] = f"answers, with {cpus} CPUs and {memory / 2**30:.1f} GB"


async def _vercel(settings: Settings, findings: Findings) -> None:
    findings.installed = dict.fromkeys(("vercel", "vercel-sandbox", "Vercel CLI"), "not found")
    for package in ("vercel", "vercel-sandbox"):
        with suppress(metadata.PackageNotFoundError):
            findings.installed[package] = metadata.version(package)
    with suppress(Refusal):
        done = await credentials.run_cli("--version", timeout=20)
        version = re.search(rb"\d+\.\d+\.\d+", done.stdout + done.stderr)
        findings.installed["Vercel CLI"] = version[0].decode() if version and not done.returncode else "does not work"
    findings.variables = {name: bool(os.environ.get(name, "").strip()) for name in credentials.VARIABLES}
    await credentials.current(settings)


# Each fills in what it finds, and raises `Refusal` if its backend cannot be used.
FACTS: dict[str, Callable[[Settings, Findings], Awaitable[None]]] = {
    "local": _local,
    "docker": _docker,
    "vercel": _vercel,
}


async def _examine(settings: Settings, specs: Sequence[Spec]) -> Findings:
    findings = Findings()
    try:
        if facts := FACTS.get(settings["name"]):
            await facts(settings, findings)
        async with client(settings) as backend:
            for spec in specs:
                fit = await backend.admit(spec)
                said = {"refusals": list(map(str, fit.refusals)), "notices": fit.notices}
                findings.specs.append({"path": str(spec.path), "fits": not fit.refusals, **said})
    except (Refusal, Fault, ImportError) as error:
        findings.problem = explain(error)
    return findings


def _show(screen: Screen, name: str, findings: Findings) -> None:
    screen.line((name, "bold"), ": ", ("not usable", "red") if findings.problem else ("usable", "green"))
    screen.block(findings.problem or "", "  ")
    variables = {variable: "set" if present else "not set" for variable, present in findings.variables.items()}
    screen.table([[what, state] for what, state in (findings.installed | variables).items()], "  ")
    for spec in findings.specs:
        screen.line(f"  {spec['path']}: ", ("fits", "green") if spec["fits"] else ("does not fit", "red"))
        screen.block("\n".join(spec["refusals"]), "    ")
        screen.block("\n".join(spec["notices"]), "    notice: ")
    screen.line()


def _anonymous(text: str, private: Sequence[str | None]) -> str:
    """A backend's own errors name accounts and sandboxes, and the table is for pasting in public."""
    for value in sorted(filter(None, private), key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])", "…", text)
    return " ".join(re.sub(_VERCEL_ID, "…", text).split())


async def _probe(settings: Settings, interrupt: anyio.CancelScope, errors: Screen) -> list[Step]:
    private = [settings.get("scope"), settings.get("project")]
    if settings["name"] == "vercel":
        private += asdict(await credentials.current(settings)).values()
    async with client(settings) as backend:
        probe = Probe(backend)
        steps = await probe.execute(interrupt)
    if probe.left:
        errors.line(("may be left: ", "red"), ", ".join(probe.left))
        errors.line(f"to remove sandboxes: vercel-eval cleanup {probe.run} --backend {settings['name']}")
    private += [*probe.names, probe.snapshot]
    return [replace(step, detail=_anonymous(step.detail, private)) for step in steps]


def _show_probe(screen: Screen, steps: Sequence[Step], versions: dict[str, str]) -> None:
    screen.line(f"| {'probe':<18} | {'result':<11} | seconds | detail |")
    screen.line(f"|{'-' * 20}|{'-' * 13}|--------:|--------|")
    for step in steps:
        seconds = f"{step.seconds:.2f}" if step.result in ("ok", "failed") else ""
        detail = step.detail.replace("|", r"\|")
        screen.line(f"| {step.name:<18} | ", status(step.result, 11), f" | {seconds:>7} | {detail:<6} |")
    screen.line()
    screen.line(", ".join(f"{what}: {version}" for what, version in versions.items()))


@click.command()
@click.argument("paths", metavar="[SPEC...]", nargs=-1, type=click.Path(path_type=Path))
@backend_options
@click.option("--live", is_flag=True, help="Try real sandboxes, on your Vercel account unless --backend is given.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as JSON.")
def doctor(paths: tuple[Path, ...], settings: dict[str, str], live: bool, as_json: bool) -> int:
    """Show what each backend has and lacks here, and whether each SPEC fits it.

    Nothing is created without --live. The values of credentials are never shown.
    """
    settings = settings or ({"name": "vercel"} if live else {})
    if (chosen := settings.get("name")) and chosen not in BACKENDS:
        raise Refusal(f"there is no backend `{chosen}`; {suggest(chosen, BACKENDS)}")
    specs = load_all(paths, {})
    screen, errors = Screen(sys.stdout), Screen(sys.stderr)
    versions = {
        "vercel-eval": __version__,
        "Python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
    }
    found = {
        name: anyio.run(_examine, settings or {"name": name}, specs) for name in ([chosen] if chosen else BACKENDS)
    }
    if not as_json:
        for name, findings in found.items():
            _show(screen, name, findings)

    steps: list[Step] | None = None
    code = 0
    if chosen and (found[chosen].problem or not all(spec["fits"] for spec in found[chosen].specs)):
        code = 2
    elif chosen and live:
        steps, signal = run_interruptibly(lambda interrupt: _probe(settings, interrupt, errors), errors)
        code = 128 + signal if signal else 0 if all(step.result == "ok" for step in steps) else 3
        if not as_json:
            _show_probe(screen, steps, {"backend": chosen} | versions | found[chosen].installed)
    if as_json:
        backends = {name: {"usable": not findings.problem, **asdict(findings)} for name, findings in found.items()}
        probes = [asdict(step) for step in steps] if steps else None
        print_json({"versions": versions, "backends": backends, "probes": probes})
    return code

"""`vercel-eval doctor`: finds out whether a built-in backend can be used on this machine."""

import pkgutil
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import anyio

from vercel_eval.backends.probe import Probe, ProbeResult
from vercel_eval.backends.protocol import Backend, Settings
from vercel_eval.backends.registry import BACKENDS, client
from vercel_eval.errors import Fault, Refusal, explain
from vercel_eval.spec.model import Spec

_HIDDEN = "…"


@dataclass(frozen=True)
class SpecDiagnosis:
    """Whether a backend accepts one spec."""

    path: str
    fits: bool
    refusals: list[str]
    notices: list[str]


@dataclass
class Diagnosis:
    """What `doctor` found out about one backend."""

    installed: dict[str, str] = field(default_factory=dict)  # the state of each requirement
    variables: dict[str, bool] = field(default_factory=dict)  # whether each variable is set
    problem: str | None = None  # why the backend cannot be used
    specs: list[SpecDiagnosis] = field(default_factory=list)

    @property
    def all_is_well(self) -> bool:
        return not self.problem and all(spec.fits for spec in self.specs)


async def _no_private_values(settings: Settings) -> list[str]:
    return []


@dataclass(frozen=True)
class DoctorCheck:
    """The part of `doctor` that is particular to one backend.

    It is kept apart from the backend's class, so that it loads even if the SDK is missing.
    """

    # Fills in the diagnosis, and then raises `Refusal` if the backend cannot be used.
    examine: Callable[[Settings, Diagnosis], Awaitable[None]]
    # Returns the values to hide in a report, such as the names of the account.
    private_values: Callable[[Settings], Awaitable[list[str]]] = _no_private_values
    # Regular expressions for further ids to hide.
    private_patterns: tuple[str, ...] = ()


@dataclass(frozen=True)
class ProbeReport:
    """The outcome of trying real sandboxes on a backend."""

    run: str  # the id under which `cleanup` finds the probe's sandboxes
    results: list[ProbeResult]
    left: list[str]  # the sandboxes and snapshots that may have survived


def load_doctor_check(name: str) -> DoctorCheck:
    """Return `DOCTOR_CHECK` from the module `doctor_check` of a built-in backend's package."""
    found: DoctorCheck = pkgutil.resolve_name(
        f"vercel_eval.backends.{name}.doctor_check:DOCTOR_CHECK"
    )
    return found


async def diagnose(settings: Settings, specs: Sequence[Spec]) -> Diagnosis:
    """Return what the backend has and lacks, and whether each spec fits. Creates nothing."""
    diagnosis = Diagnosis()
    try:
        await load_doctor_check(settings["name"]).examine(settings, diagnosis)
        async with client(settings) as backend:
            for spec in specs:
                diagnosis.specs.append(await _diagnose_spec(backend, spec))
    except (Refusal, Fault, ImportError) as error:
        diagnosis.problem = explain(error)
    return diagnosis


async def _diagnose_spec(backend: Backend, spec: Spec) -> SpecDiagnosis:
    admissions = [await backend.admit(each) for each in spec.split_by_task()]
    refusals = [str(refusal) for each in admissions for refusal in each.refusals]
    notices = [notice for each in admissions for notice in each.notices]
    return SpecDiagnosis(
        path=str(spec.path),
        fits=not refusals,
        refusals=list(dict.fromkeys(refusals)),
        notices=list(dict.fromkeys(notices)),
    )


async def run_probe(settings: Settings, interrupt: anyio.CancelScope) -> ProbeReport:
    """Try real sandboxes. The results name no account or sandbox, so they are safe to publish."""
    private = await load_doctor_check(settings["name"]).private_values(settings)
    async with client(settings) as backend:
        probe = Probe(backend)
        results = await probe.execute(interrupt)
    private += probe.created
    anonymous = [replace(each, detail=_anonymise(each.detail, private)) for each in results]
    return ProbeReport(probe.run, anonymous, probe.left)


def _anonymise(text: str, private: Iterable[str]) -> str:
    """Return `text` on one line, without the `private` values or any backend's ids."""
    # The longest go first, since one value may contain another.
    for value in sorted(private, key=len, reverse=True):
        whole_word = rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])"
        text = re.sub(whole_word, _HIDDEN, text)
    for name in BACKENDS:
        for pattern in load_doctor_check(name).private_patterns:
            text = re.sub(pattern, _HIDDEN, text)
    return " ".join(text.split())

"""Finds out whether a built-in backend can be used here, and tries real sandboxes on it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import anyio

from vercel_eval.backends.diagnosis import Diagnosis, SpecDiagnosis
from vercel_eval.backends.probe import Probe, ProbeResult
from vercel_eval.backends.protocol import Backend, Settings
from vercel_eval.backends.registry import BACKENDS, client, doctor_check
from vercel_eval.errors import Fault, Refusal, explain
from vercel_eval.spec.model import Spec

_HIDDEN = "…"


@dataclass(frozen=True)
class ProbeReport:
    run: str  # the id under which `cleanup` finds the probe's sandboxes
    results: list[ProbeResult]
    left: list[str]  # the sandboxes and snapshots that may have survived


async def diagnose(settings: Settings, specs: Sequence[Spec]) -> Diagnosis:
    """Return what the backend has and lacks, and whether each spec fits. Creates nothing."""
    diagnosis = Diagnosis()
    try:
        await doctor_check(settings["name"]).examine(settings, diagnosis)
        async with client(settings) as backend:
            for spec in specs:
                diagnosis.specs.append(await _diagnose_spec(backend, spec))
    except (Refusal, Fault, ImportError) as error:
        diagnosis.problem = explain(error)
    return diagnosis


async def _diagnose_spec(backend: Backend, spec: Spec) -> SpecDiagnosis:
    admissions = [await backend.admit(each) for each in spec.variants]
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
    private = await doctor_check(settings["name"]).private_values(settings)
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
        for pattern in doctor_check(name).private_patterns:
            text = re.sub(pattern, _HIDDEN, text)
    return " ".join(text.split())

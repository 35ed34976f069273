"""Finds evidence that a check reads, and that the run redacted or did not keep."""

import json
from dataclasses import asdict

from vercel_eval.checks.kinds.base import Needs
from vercel_eval.json_types import Json
from vercel_eval.records.redaction import mask
from vercel_eval.records.types.trial_files import interventions
from vercel_eval.records.types.trials import CheckPhase
from vercel_eval.regrading.recorded_trial import RecordedTrial
from vercel_eval.spec.model import Check
from vercel_eval.spec.templates.names import names_used


def why_evidence_is_missing(recorded: RecordedTrial, phase: CheckPhase, check: Check) -> str | None:
    """Why neither the records nor a replay can give the check what it reads, if so."""
    needs = check.test.needs
    if needs.work and recorded.work is None:
        return "the run did not keep this trial's work"
    transcript = recorded.transcript
    if needs.sent and not (transcript.sent.completeness or transcript.is_scripted):
        return "the run did not keep what this trial's model was sent"
    if needs.live_sandboxes:
        return None
    used = names_used(check)
    saved = [value for name, value in recorded.instance.saved.items() if name in used]
    evidence = json.dumps([_evidence(recorded, phase, needs), saved])
    for secret in recorded.spec.secrets:
        if mask(secret) in evidence:
            return f"secret {secret} was redacted from the records that it reads"
    return None


def _evidence(recorded: RecordedTrial, phase: CheckPhase, needs: Needs) -> list[Json]:
    """Everything in the records that a check with these `needs` reads."""
    transcript = recorded.transcript
    seen: list[Json] = []
    if needs.prompt:
        seen.append(recorded.instance.prompt)
    if needs.responses == "last":
        seen += transcript.responses[-1:]
    if needs.responses == "all":
        seen += transcript.responses
    if needs.calls:
        seen += [call.args for call in transcript.calls_by(needs.calls_by)]
    if needs.sent:
        seen += transcript.sent_texts
    if needs.transcript:
        seen += [asdict(entry) for entry in transcript.without_sent().entries]
    if needs.state:
        seen.append(recorded.readings.get(phase, {}).get(needs.state))
    if needs.state and needs.state_after_seed:
        seen.append(recorded.readings.get("seed", {}).get(needs.state))
        seen += [side.get(needs.state) for it in interventions(recorded.readings) for side in it]
    if needs.state and needs.state_after_plan:
        seen.append(recorded.readings.get("plan", {}).get(needs.state))
    return seen

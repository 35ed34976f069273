"""The files in which a grader finds what the agent said and did."""

from collections.abc import Collection
from dataclasses import replace

from vercel_eval.checks.protocol import Evidence
from vercel_eval.records.codec import to_json
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.types.trajectory import to_trajectory
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.text import as_text

RESPONSE_FILE = "RESPONSE_FILE"
TRAJECTORY_FILE = "TRAJECTORY_FILE"
_ATTEMPT_FILE_NAMES = {RESPONSE_FILE: "response.txt", TRAJECTORY_FILE: "trajectory.json"}


def attempt_file_contents(variables: Collection[str], evidence: Evidence) -> dict[str, bytes]:
    """What the file of each of `variables` holds.

    Secrets are masked as in the records, so that none enters a sandbox that was not given it.
    """
    redactor = Redactor(evidence.scope.get("secrets", {}))
    texts = {}
    if RESPONSE_FILE in variables:
        texts[RESPONSE_FILE] = redactor.text(evidence.last_answer)
    if TRAJECTORY_FILE in variables:
        trajectory = to_trajectory(_without_reasoning(evidence.transcript), session="grading")
        texts[TRAJECTORY_FILE] = as_text(to_json(redactor.value(trajectory)))
    # In JSON, this spells half of a surrogate pair as its escape.
    return {name: text.encode(errors="backslashreplace") for name, text in texts.items()}


def _without_reasoning(transcript: Transcript) -> Transcript:
    entries = [replace(entry, reasoning="") for entry in transcript.entries]
    return replace(transcript, entries=entries, user_reasoning="")

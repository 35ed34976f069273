"""Statistics over trials."""

from collections.abc import Sequence

from vercel_eval.records.results import STATUSES, Record


def summarize(trials: Sequence[Record]) -> Record:
    return {"counts": {status: sum(trial["status"] == status for trial in trials) for status in STATUSES}}

"""Upgrades the records of earlier releases, which may lack a field or hold another type."""

import re

from msgspec import structs

from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.types.trials import TrialResult
from vercel_eval.text import as_text

_CHECK_IN_MESSAGE = re.compile(r"check `(.+?)`", re.DOTALL)


def with_broken_check(result: TrialResult, form: int) -> TrialResult:
    """`result` with `failure.check` set. Runs in stored form 1 name the check only in a message."""
    failure = result.failure
    if form > 1 or result.status != "error" or not failure or failure.check:
        return result
    named = _CHECK_IN_MESSAGE.match(failure.message)
    if not named or failure.phase not in ("grade", "verify"):
        return result
    return structs.replace(result, failure=structs.replace(failure, check=named[1]))


def coerce_plugin_verdicts(result: Json) -> None:
    """Give the check results in a run's or a trial's raw result their declared types, in place.

    Runs in stored form 1 hold whatever a plug-in put into its `Verdict`, as long as it was JSON.
    """
    for trial in (result, *_entries(result, "trials")):
        for check in _entries(trial, "checks"):
            if check.get("kind") != "custom":
                continue
            check["passed"] = bool(check.get("passed"))
            check["detail"] = _text(check.get("detail"))
            if isinstance(check.get("score"), bool):
                check["score"] = float(check["score"])


def coerce_plugin_messages(trajectory: Json) -> None:
    """Give a raw trajectory its declared types, in place, whatever a plug-in agent recorded."""
    for step in _entries(trajectory, "steps"):
        step["message"] = _text(step.get("message"))
        for call in _entries(step, "tool_calls"):
            if not isinstance(call.get("arguments"), dict):
                call["arguments"] = {}
            if isinstance(call.get("extra"), dict):
                call["extra"]["ok"] = bool(call["extra"].get("ok"))
        for result in _entries(step.get("observation"), "results"):
            if not _has_an_image(result):
                result["content"] = _text(result.get("content"))


def _has_an_image(result: JsonObject) -> bool:
    return any("source" in part for part in _entries(result, "content"))


def _entries(record: Json, key: str) -> list[JsonObject]:
    """The mappings listed under `key`. Any other shape is left for the reader to refuse."""
    listed = record.get(key) if isinstance(record, dict) else None
    if not isinstance(listed, list):
        return []
    return [entry for entry in listed if isinstance(entry, dict)]


def _text(value: Json) -> str:
    return "" if value is None else as_text(value)

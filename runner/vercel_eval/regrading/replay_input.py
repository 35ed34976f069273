"""Gathers from a run's records all that the replay of one trial is given."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from vercel_eval.json_types import JsonObject
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.store.work import WorkStore, content_names
from vercel_eval.records.stored_form import FORMS
from vercel_eval.records.types.replay import SOURCES_FILE, KeptSources, Replay
from vercel_eval.records.types.trajectory import to_trajectory
from vercel_eval.records.types.trials import CheckResult
from vercel_eval.regrading.recorded_trial import RecordedTrial
from vercel_eval.regrading.task_changes import changed_sandboxes


def replay_of(
    recorded: RecordedTrial,
    current: JsonObject,
    known: list[CheckResult],
    changed_states: frozenset[str],
    *,
    with_contents: bool,
) -> Replay:
    """`current` is the case's spec in the stored form. Raises `Refusal` for a damaged record."""
    assert recorded.start
    first, played = recorded.first_grading, recorded.spec.content
    named = json.dumps([first.checks, first.verify, recorded.spec.plan_of(recorded.result.case)])
    replay = Replay(
        result=recorded.result,
        instance=recorded.instance,
        trajectory=to_trajectory(recorded.transcript, session="replay"),
        readings=recorded.readings,
        work=recorded.work,
        start=recorded.start,
        form=next(number for number, form in FORMS.items() if form == recorded.spec.form),
        played=played,
        first=first,
        sources={key: it for key, it in _kept_sources(recorded.run).items() if key in named},
        known=known,
        changed_sandboxes=changed_sandboxes(played, current),
        changed_states=changed_states,
    )
    if not with_contents:
        return replay
    store = WorkStore(recorded.run.path)
    return replace(replay, contents=[store.content(name) for name in set(_content_names(replay))])


@lru_cache(maxsize=1)
def _kept_sources(run: StoredRun) -> KeptSources:
    return run.read(SOURCES_FILE, KeptSources) or {}


def _content_names(replay: Replay) -> Iterator[str]:
    yield from content_names(replay.work) if replay.work else ()
    yield from replay.start.seeded.values()
    yield from replay.start.seeded_contents
    for source in replay.sources.values():
        yield from (file.content for file in source.files if file.content)

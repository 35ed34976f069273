"""Records how a trial stood after seed, which a replay must know and the agent's work omits."""

import json
from contextlib import suppress

from vercel_eval.agents.registry import kind_of
from vercel_eval.errors import Refusal
from vercel_eval.records.codec import from_json
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.replay import START_FILE, SeededFiles, Start
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.spec.model import Task
from vercel_eval.trial.context import Trial
from vercel_eval.trial.work.scope import track_requests


async def record_start(trial: Trial) -> None:
    spec, folder = trial.spec, trial.run.folder
    kind = kind_of(spec.player)
    seeded: dict[str, str | None] = {}
    # A plan is played again as a whole, so it fits whatever the seed makes.
    for name in () if kind.is_scripted else _seeded_by_programs(spec):
        files = await seeded_files(trial, name)
        data = json.dumps(files, sort_keys=True).encode()
        seeded[name] = None if files is None else WorkStore(folder.path).add_content(data)
    start = Start(
        has_shell=kind.has_shell(spec.agent),
        is_service=kind.is_service,
        has_persisted_files=trial.has_persisted_files,
        live_checks=[check.name for check in spec.all_checks if check.test.needs.live_sandboxes],
        seeded=seeded,
    )
    folder.write(trial.path(START_FILE), start)


def _seeded_by_programs(task: Task) -> list[str]:
    """The sandboxes whose files after seed do not follow from the spec's text alone."""
    ran_in = {step.sandbox for step in task.seed_before(1) if step.kind == "run"}
    return [name for name, it in task.sandboxes.items() if name in ran_in or it.services]


async def seeded_files(trial: Trial, name: str) -> SeededFiles | None:
    """The files that have changed since the sandbox was made. None if there are too many."""
    with suppress(OperationFailed):
        request = track_requests(trial.spec, trial.run.backend.isolation)[trial.spec.agent.sandbox]
        request.update({"kept": ["."], "lists_the_rest": True})
        answer = await trial.sandboxes[name].link.ask("digests", **request)
        redact = trial.run.folder.redactor.text
        return {redact(path): (mode, size, digest) for path, mode, size, digest in answer["files"]}
    return None


def stored_seeded_files(store: WorkStore, content: str) -> SeededFiles:
    try:
        return from_json(json.loads(store.content(content)), SeededFiles)
    except ValueError as error:
        raise Refusal(f"{store.content_path(content)} is damaged: {error}") from None

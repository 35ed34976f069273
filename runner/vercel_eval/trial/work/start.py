"""Records what the seed left in a trial's sandboxes, so that a replay can start from the same."""

import json
from base64 import b64decode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec import structs

from vercel_eval.agents.registry import kind_of
from vercel_eval.errors import Refusal
from vercel_eval.records.codec import from_json
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.replay import START_FILE, SeededFiles, Start
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.trial.context import Trial
from vercel_eval.trial.work.scope import max_held, track_requests
from vercel_eval.trial.work.storing import redacted_content

# By sandbox, the files that the seed changed. None for a sandbox with too many files.
Seeding = dict[str, SeededFiles | None]


async def record_start(trial: Trial) -> None:
    spec = trial.spec
    kind = kind_of(spec.player)
    contents: list[str] = []
    # A plan is played again as a whole, so it fits whatever the seed makes.
    seeding = {} if kind.is_scripted else await seeded_files(trial, 1, contents)
    start = Start(
        has_shell=kind.has_shell(spec.agent),
        is_service=kind.is_service,
        has_persisted_files=trial.has_persisted_files,
        live_checks=[check.name for check in spec.all_checks if check.test.needs.live_sandboxes],
        seeded={"1": _stored(trial, seeding)} if seeding else {},
        seeded_contents=contents,
    )
    trial.run.folder.write(trial.path(START_FILE), start)


@asynccontextmanager
async def recording_seed(trial: Trial, turn: int) -> AsyncIterator[None]:
    """Add to the trial's start what the seed steps in the block leave for a later turn."""
    if kind_of(trial.spec.player).is_scripted:
        yield
        return
    before = await seeded_files(trial, turn)
    yield
    contents: list[str] = []
    seeding = changed_since(before, await seeded_files(trial, turn, contents))
    folder, name = trial.run.folder, trial.path(START_FILE)
    if seeding and (start := StoredRun(folder.path).read(name, Start)):
        seeded = start.seeded | {str(turn): _stored(trial, seeding)}
        contents = sorted({*start.seeded_contents, *contents})
        folder.write(name, structs.replace(start, seeded=seeded, seeded_contents=contents))


async def seeded_files(trial: Trial, turn: int, contents: list[str] | None = None) -> Seeding:
    """The changed files of each sandbox in which programs take part in the seed of `turn`.

    If `contents` is given, the newest files are stored, and their names are added to it.
    """
    spec = trial.spec
    steps = spec.seed_before(turn)
    ran_in = {step.sandbox for step in steps if step.kind == "run"}
    services_act = turn == 1 or any(step.server for step in steps)
    return {
        name: await _digests(trial, name, None if sandbox.services else contents)
        for name, sandbox in spec.used_sandboxes.items()
        if name in ran_in or (sandbox.services and services_act)
    }


async def _digests(trial: Trial, name: str, contents: list[str] | None) -> SeededFiles | None:
    request = track_requests(trial.spec, trial.run.backend.isolation)[trial.spec.agent.sandbox]
    max_entries = max_held(trial.spec.sandboxes[name].size.memory)
    request.update({"kept": ["."], "lists_the_rest": True, "max_held": max_entries})
    try:
        answer = await trial.sandboxes[name].link.ask(
            "digests", **request, with_newest=contents is not None
        )
    except OperationFailed:
        return None
    redactor = trial.run.folder.redactor
    for data in map(b64decode, answer["newest"]):
        if contents is not None and redacted_content(redactor, data) == data:
            contents.append(WorkStore(trial.run.folder.path).add_content(data))
    redact = redactor.text if redactor.has_secrets else str
    return {redact(path): (mode, size, digest) for path, mode, size, digest in answer["files"]}


def changed_since(before: Seeding, after: Seeding) -> Seeding:
    changed: Seeding = dict.fromkeys(after)
    for name, files in after.items():
        earlier = before[name]
        if files is not None and earlier is not None:
            changed[name] = {path: it for path, it in files.items() if earlier.get(path) != it}
    return changed


def _stored(trial: Trial, seeding: Seeding) -> str:
    data = json.dumps(seeding, sort_keys=True).encode()
    return WorkStore(trial.run.folder.path).add_content(data)


def stored_seeding(store: WorkStore, content: str) -> Seeding:
    try:
        return from_json(json.loads(store.content(content)), Seeding)
    except ValueError as error:
        raise Refusal(f"{store.content_path(content)} is damaged: {error}") from None

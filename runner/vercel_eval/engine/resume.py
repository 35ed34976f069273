"""Goes on with an earlier run, if it would still mean the same."""

from collections.abc import Iterator, Sequence

from vercel_eval.engine.context import Job, Run
from vercel_eval.engine.reaper import out_of_reach
from vercel_eval.engine.scheduling import set_aside
from vercel_eval.engine.summary import source_hashes
from vercel_eval.errors import Refusal
from vercel_eval.records.results import Record
from vercel_eval.records.runs import StoredRun
from vercel_eval.spec.model import Spec, meaning
from vercel_eval.text import digest


def jobs_digest(jobs: Sequence[Job]) -> str:
    return digest(sorted(job.id for job in jobs))


def _changes(stored: StoredRun, specs: Sequence[Spec]) -> Iterator[str]:
    digests = {each["name"]: each["digest"] for each in stored.start["specs"]}
    tasks = {each["name"]: each for each in (stored.read("task.json") or {}).get("tasks", [])}
    hashes = stored.read("source-hashes.json") or {}
    yield from (f"spec `{name}` is gone" for name in digests.keys() - {spec.name for spec in specs})
    for spec in specs:
        if spec.name not in digests:
            yield f"spec `{spec.name}` is new"
        elif spec.digest != digests[spec.name]:
            before = hashes.get(spec.name, {})
            files = [
                name for name, now in source_hashes(spec).items() if before.get(name, now)["sha256"] != now["sha256"]
            ]
            keys = [f"`{key}`" for key, now in meaning(spec).items() if tasks.get(spec.name, {}).get(key, now) != now]
            yield f"{spec.path} changed in {', '.join([*files, *keys]) or 'its content'}"


def check_resumable(stored: StoredRun, specs: Sequence[Spec], jobs: Sequence[Job], backend: Record) -> None:
    if original := stored.start.get("regraded_from"):
        raise Refusal(f"{stored.id} is a regrade, which cannot be resumed: vercel-eval regrade {original}")
    changes = list(_changes(stored, specs))
    if not changes and stored.start["jobs"] != jobs_digest(jobs):
        changes.append("the agents, cases, trials or shard differ")
    if stored.start["backend"] != backend:
        changes.append(f"the backend was {stored.start['backend']}")
    if changes:
        raise Refusal(f"cannot resume {stored.id} without mixing old results with new: {'; '.join(changes)}")


async def take_over(run: Run, jobs: Sequence[Job]) -> dict[str, Record]:
    """Clear away what the earlier runner left unfinished, and return the trials that it finished."""
    stored = StoredRun(run.folder.path)
    for name in ("result.json", "success.json", "failure.json"):
        (stored.path / name).unlink(missing_ok=True)
    finished = {}
    for job in jobs:
        record = stored.read(f"trials/{job.id}/result.json")
        if record and record["status"] != "interrupted":
            finished[job.id] = record
        elif (stored.path / "trials" / job.id).exists():
            set_aside(run.folder, job.id)
    left = []
    for each in (each for each in stored.resources() if each["state"] != "removed"):
        if reason := out_of_reach(stored, each):
            run.folder.notice(f"{each['name']} is left alone: {reason}")
        else:
            left.append(each)
    run.resources.outstanding |= {each["name"]: each["state"] for each in left}
    kept = [each for each in left if each["state"] == "kept" and each["trial"] in finished]
    run.kept_trials = len({each["trial"] for each in kept})
    await run.resources.release([each["name"] for each in left if each not in kept])
    for id, record in finished.items():
        record["kept"] = [each["role"] for each in kept if each["trial"] == id]
    return finished

"""Scores a finished run again, from its records alone."""

import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

import anyio

from vercel_eval.engine.admission import check_judges
from vercel_eval.engine.regrade_trial import Regrading, can_be_graded
from vercel_eval.engine.summary import run_status, write_result
from vercel_eval.errors import Refusal
from vercel_eval.records.folder import RunFolder, now
from vercel_eval.records.redaction import MIN_SECRET, Redactor
from vercel_eval.records.results import Record
from vercel_eval.records.runs import StoredRun, new_run
from vercel_eval.records.statistics import summarize
from vercel_eval.spec.model import Spec, meaning
from vercel_eval.version import __version__

AT_ONCE = 8  # trials, for the sake of judges
SCORING = ("checks", "verify", "pass_at")
_NOT_COPIED = ("events.jsonl", "run.log", "result.json", "success.json", "failure.json", "resources.json")


def _warnings(specs: Mapping[str, Spec], tasks: Mapping[str, Record], redactor: Redactor) -> Iterator[str]:
    yield from (f"spec `{name}` was not given, so its trials are as they were" for name in tasks if name not in specs)
    for name, spec in specs.items():
        if name not in tasks:
            yield f"spec `{name}` was not in the run, so it is left out"
            continue
        current = redactor.value(meaning(spec))
        ignored = (*SCORING, "description", "trials")
        if keys := [f"`{key}`" for key in current if key not in ignored and current[key] != tasks[name].get(key)]:
            yield (
                f"{name}: more than the scoring changed ({', '.join(keys)}). "
                "The agent did not run again: these scores are for its work on the earlier task"
            )


def _copy(stored: StoredRun, path: Path) -> None:
    def ignore(folder: str, names: list[str]) -> Sequence[str]:
        return _NOT_COPIED if Path(folder) == stored.path else ()

    shutil.copytree(stored.path, path, ignore=ignore, dirs_exist_ok=True)


def _admit(stored: StoredRun, output: Path | None) -> Record:
    result = stored.result()
    if result["status"] == "running":
        raise Refusal(f"the run in {stored.path} is still going")
    if result["status"] == "interrupted":
        original = stored.start.get("regraded_from")
        command = f"regrade {original}" if original else f"run --resume {stored.id}"
        raise Refusal(f"{stored.id} is not finished: vercel-eval {command}")
    if output and output.resolve().is_relative_to(stored.path):
        raise Refusal("--output must be outside the run's own folder, which stays as it is")
    return result


async def regrade(
    stored: StoredRun, given: Sequence[Spec], output: Path | None, interrupt: anyio.CancelScope
) -> Record:
    """Returns the content of the new `result.json`."""
    started, earlier = time.monotonic(), _admit(stored, output)
    tasks = {task["name"]: task for task in (stored.read("task.json") or {}).get("tasks", [])}
    if len(specs := {spec.name: spec for spec in given}) < len(given):
        raise Refusal("two of the specs have the same name; results go by name")
    if not specs.keys() & tasks.keys():
        raise Refusal(f"specs are matched by name, and this run has only: {', '.join(tasks)}")
    # A secret need be set only if a check that is redone uses it.
    declared = {name: os.environ.get(name, "") for spec in given for name in spec.secrets}
    secrets = {name: value for name, value in declared.items() if len(value) >= MIN_SECRET}

    def prepare(trial: Record) -> Regrading | None:
        if (name := trial["spec"]) in specs and can_be_graded(trial):
            return Regrading(stored, trial, specs[name], tasks[name], secrets)
        return None

    plans = filter(None, map(prepare, earlier["trials"]))
    check_judges(list({id(check): check for plan in plans for _, check in plan.to_redo}.values()))
    run, path = new_run(output)
    with closing(RunFolder(path, Redactor(secrets))) as folder:
        about = {"run": run, "version": __version__, "regraded_from": stored.id}
        about_specs = [
            each | ({"path": str(spec.path), "digest": spec.digest} if (spec := specs.get(each["name"])) else {})
            for each in earlier["specs"]
        ]
        start = {key: value for key, value in stored.start.items() if key not in ("time", "type")}
        paths = [str(spec.path.absolute()) for spec in given]
        invocation = start.get("invocation", {}) | {"paths": paths}
        # No digest of jobs, so that `--resume` cannot mix fresh trials into this folder.
        folder.commit("run.start", **start | about | {"specs": about_specs, "invocation": invocation, "jobs": None})
        _copy(stored, path)
        for trial in earlier["trials"]:  # or a kill would leave old verdicts to pose as new
            (path / trial["dir"] / "result.json").unlink(missing_ok=True)
        for warning in _warnings(specs, tasks, folder.redactor):
            folder.notice(warning)
        # The rest of each task stays as the agent met it, which is what a later regrade must compare with.
        scoring = {name: {key: meaning(getattr(spec, key)) for key in SCORING} for name, spec in specs.items()}
        rescored = [task | scoring.get(name, {}) for name, task in tasks.items()]
        folder.write("task.json", {"format": earlier["format"], "tasks": rescored})
        pending, done = iter(earlier["trials"]), dict[str, Record]()

        async def work() -> None:
            for trial in pending:
                await anyio.lowlevel.checkpoint()
                record = await plan.apply(folder) if (plan := prepare(trial)) else trial
                record = done[trial["id"]] = folder.redactor.value(record | {"kept": []})  # they stay the original's
                folder.write(f"{trial['dir']}/result.json", record, redact=False)
                outcome = {"status": record["status"], "score": record["score"], "phase": record["failed_phase"]}
                folder.event("trial.end", trial=trial["id"], **outcome)

        with interrupt:
            async with anyio.create_task_group() as workers:
                for _ in range(AT_ONCE):
                    workers.start_soon(work)
        trials = [done[trial["id"]] for trial in earlier["trials"] if trial["id"] in done]
        whole = len(trials) == len(earlier["trials"])
        result = earlier | about | {"specs": about_specs, "dir": str(path), "started": now()}
        result |= {"status": run_status(trials, earlier.get("min_pass_rate")) if whole else "interrupted"}
        result |= {"seconds": round(time.monotonic() - started, 3), "sandbox_cost": None, "problem": None}
        if result["status"] == "pass" and (missing := earlier["planned"] - len(trials)):  # as after --fail-fast
            problem = f"{missing} of {earlier['planned']} trials have no result, so the run cannot pass"
            result |= {"status": "error", "problem": problem}
        result |= {"notices": folder.notices, "summary": summarize(trials), "trials": trials}
        folder.write("resources.json", [])
        write_result(folder, result)
        folder.event("run.end", status=result["status"])
    return result

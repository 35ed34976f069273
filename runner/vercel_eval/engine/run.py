"""One run: admission, its trials, and its result."""

import time
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, closing, nullcontext
from typing import TYPE_CHECKING

import anyio

from vercel_eval.backends.registry import client
from vercel_eval.engine.admission import admit, check_isolation, plan_jobs, read_secrets
from vercel_eval.engine.context import Job, Options, Run
from vercel_eval.engine.images import Images
from vercel_eval.engine.resources import Resources
from vercel_eval.engine.resume import check_resumable, jobs_digest, take_over
from vercel_eval.engine.scheduling import run_here, schedule
from vercel_eval.engine.summary import run_status, write_inputs, write_outputs
from vercel_eval.errors import explain
from vercel_eval.records.folder import Observer, RunFolder, now
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.results import FORMAT, Record, worst
from vercel_eval.records.runs import StoredRun, new_run
from vercel_eval.records.statistics import summarize
from vercel_eval.spec.model import Spec
from vercel_eval.version import __version__

if TYPE_CHECKING:
    from vercel_eval.engine.ray_driver import Cluster


def _cluster_for(options: Options) -> AbstractAsyncContextManager["Cluster | None"]:
    if options.ray is None:
        return nullcontext()
    from vercel_eval.engine.ray_driver import cluster_at  # other runs need not load it

    return cluster_at(options.ray, options)


async def execute(
    specs: Sequence[Spec],
    options: Options,
    observer: Observer | None = None,
    interrupt: anyio.CancelScope | None = None,
) -> Record:
    """Returns the content of `result.json`. Cancelling `interrupt` ends the run in order, with a result."""
    interrupt = interrupt or anyio.CancelScope()
    secrets = read_secrets(specs)
    jobs = plan_jobs(specs, options)
    notices: list[str] = []
    listeners = [notices.append]  # until there is a folder to tell
    async with (
        client(options.backend, lambda message: listeners[-1](message)) as backend,
        _cluster_for(options) as cluster,
    ):
        if cluster:
            notices += await cluster.admit(specs, jobs, backend, secrets)
        else:
            notices += await admit(specs, backend)
            check_isolation(jobs, backend, options)
        if options.resume:
            check_resumable(stored := StoredRun(options.resume), specs, jobs, dict(backend.settings))
            id, path = stored.id, stored.path
        else:
            id, path = new_run(options.output)
        with closing(RunFolder(path, Redactor(secrets), observer)) as folder:
            listeners.append(folder.notice)
            async with anyio.create_task_group() as tasks:
                resources = Resources(id, backend, folder, tasks)
                run = Run(id, options, folder, backend, tasks, resources, Images(backend, resources, folder), secrets)
                result = await _conduct(run, specs, jobs, notices, interrupt, cluster)
                tasks.cancel_scope.cancel()
    return result


async def _conduct(
    run: Run,
    specs: Sequence[Spec],
    jobs: Sequence[Job],
    notices: list[str],
    interrupt: anyio.CancelScope,
    cluster: "Cluster | None",
) -> Record:
    started, options = time.monotonic(), run.options
    about = {
        "format": FORMAT,
        "run": run.id,
        "version": __version__,
        "isolation": (cluster or run.backend).isolation,
        "specs": [{"name": spec.name, "path": str(spec.path), "digest": spec.digest} for spec in specs],
        "planned": len(jobs),
    }
    result: Record = {**about, "status": "interrupted", "backend": run.backend.settings["name"]}
    result |= {"dir": str(run.folder.path), "started": now(), "min_pass_rate": options.min_pass_rate}
    trials = await take_over(run, jobs) if options.resume else {}
    about |= {"backend": dict(run.backend.settings), "jobs": jobs_digest(jobs), "finished": len(trials)}
    run.folder.commit("run.start", **about, invocation=run.folder.redactor.value(options.invocation))
    for notice in notices:
        run.folder.notice(notice)
    write_inputs(run, specs)
    finished = False
    try:
        with interrupt:
            pending = [job for job in jobs if job.id not in trials]
            carrier, width = (cluster.carry, cluster.width) if cluster else (run_here, 0)
            await schedule(run, pending, lambda record: trials.update({record["id"]: record}), carrier, width)
            finished = not interrupt.cancel_called
    finally:
        left = [name for name, state in run.resources.outstanding.items() if state != "kept" or not finished]
        survivors = await run.resources.release(left) + (await cluster.sweep(run) if cluster else [])
        ordered: list[Record] = [
            trials[job.id] | ({} if finished else {"kept": []}) for job in jobs if job.id in trials
        ]
        result["status"] = (
            "interrupted" if not finished else "error" if survivors else run_status(ordered, options.min_pass_rate)
        )
        if finished and len(ordered) < len(jobs) and not options.fail_fast:  # no silence may count as a pass
            result["status"] = "error"
            survivors.append(f"{len(jobs) - len(ordered)} trials have no result")
        result |= {
            "seconds": round(time.monotonic() - started, 3),
            "sandbox_cost": None if cluster else run.backend.cost(),
        }
        result |= {"notices": run.folder.notices, "problem": "; ".join(survivors) or None}
        result |= {"summary": summarize(ordered), "trials": ordered}
        try:
            write_outputs(run, result)
        except OSError as error:
            result |= {
                "status": worst([result["status"], "error"]),
                "problem": f"cannot write the records: {explain(error)}",
            }
        run.folder.event("run.end", status=result["status"])
    return result

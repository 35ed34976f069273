"""The records that describe a whole run."""

from collections.abc import Sequence

from vercel_eval.engine.context import Run
from vercel_eval.engine.images import LOGS
from vercel_eval.records.folder import RunFolder
from vercel_eval.records.results import FORMAT, Record, worst
from vercel_eval.records.runs import StoredRun
from vercel_eval.spec.model import Spec, meaning


def run_status(trials: Sequence[Record], min_pass_rate: float | None) -> str:
    status = worst([trial["status"] for trial in trials])
    if status == "fail" and min_pass_rate is not None:
        return "pass" if sum(trial["status"] == "pass" for trial in trials) / len(trials) >= min_pass_rate else "fail"
    return status


def source_hashes(spec: Spec) -> Record:
    return {
        source.written: {
            "sha256": source.digest,
            "files": {file.name or source.path.name: file.digest for file in source.files},
            "left_out": dict(source.left_out),
        }
        for source in spec.sources
    }


def write_inputs(run: Run, specs: Sequence[Spec]) -> None:
    run.task_digest = run.folder.write("task.json", {"format": FORMAT, "tasks": [meaning(spec) for spec in specs]})
    run.folder.write("source-hashes.json", {spec.name: source_hashes(spec) for spec in specs})
    for name in LOGS:
        (run.folder.path / name).touch()


def write_outputs(run: Run, result: Record) -> None:
    folder, images, stored = run.folder, run.images.used.values(), StoredRun(run.folder.path)

    def extend(name: str, entries: list[Record]) -> None:  # a resumed run has earlier ones
        earlier = stored.read(name) or []
        keys = {each.get("key") for each in earlier} - {None}
        folder.write(name, earlier + [each for each in entries if each.get("key") not in keys])

    extend("images.json", [{key: value for key, value in each.items() if key != "packages"} for each in images])
    extend("packages.json", [{"image": each["name"], "key": each["key"], **each["packages"]} for each in images])
    extend("build-command.json", run.images.commands)
    folder.write("resources.json", stored.resources(), redact=False)
    write_result(folder, result)


def write_result(folder: RunFolder, result: Record) -> None:
    about = {"run": result["run"], "status": result["status"]}
    if result["status"] == "pass":
        folder.write("success.json", about | {"trials": len(result["trials"])})
    else:
        culprit = next((trial for trial in result["trials"] if trial["status"] == result["status"]), None)
        unexplained = {"phase": "cleanup", "message": result.get("problem") or result["status"], "at": None, "logs": []}
        folder.write(
            "failure.json", about | ({"trial": culprit["id"], **culprit["failure"]} if culprit else unexplained)
        )
    folder.write("result.json", result, redact=False)  # last: it marks the run as complete

"""Collects a spec's `artifacts` into the trial's `objects/`."""

from pathlib import PurePosixPath

from vercel_eval.engine.context import Trial
from vercel_eval.paths import write_atomically
from vercel_eval.sandbox.link import Declined
from vercel_eval.sandbox.session import MAX_TREE


async def collect(trial: Trial) -> None:
    """What cannot be collected is noted and changes no score: the agent may simply not have made it."""
    folder = trial.run.folder
    for role, wanted in trial.spec.artifacts:
        sandbox, stored, problem = trial.sandboxes[role], [], None
        try:
            for path, _, _ in await sandbox.walk(wanted):
                # The sandbox chose this name, so it must not lead out of the folder.
                parts = [
                    part
                    for part in PurePosixPath(folder.redactor.text(path)).parts
                    if part.strip("/") not in ("", "..")
                ]
                name = "/".join([trial.path("objects"), role, *parts])
                text = (await sandbox.read(path, MAX_TREE)).decode(errors="surrogateescape")
                write_atomically(folder.path / name, folder.redactor.text(text).encode(errors="surrogateescape"))
                stored.append(name)
        except (Declined, OSError) as error:
            problem = str(error)
        trial.result.artifacts.append({"sandbox": role, "path": wanted, "files": stored, "problem": problem})

"""Takes the place of the chosen backend in a run that creates no sandbox.

The real backend is not even imported, so its engine, its tools and its credentials may be missing.
"""

import os
from typing import NoReturn

from vercel_eval.backends.protocol import Admission, Found, Load, Settings, host_memory
from vercel_eval.errors import Fault
from vercel_eval.records.types.results import NO_SANDBOX
from vercel_eval.spec.model import Spec


class UnneededBackend:
    isolation = NO_SANDBOX
    scope = ""
    jobs = 2 * (os.cpu_count() or 1)

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    async def admit(self, spec: Spec) -> Admission:
        return Admission()

    def waiting_jobs(self, trial: Load) -> int:
        return trial.trials_that_fit(os.cpu_count() or 1, host_memory())

    async def _refuse(self, *arguments: object, **options: object) -> NoReturn:
        raise Fault("this run was planned without sandboxes")

    recipe = create = connect = stop = start = destroy = exists = _refuse
    snapshot = has_snapshot = delete_snapshot = _refuse

    async def list(self) -> list[Found]:
        return []

    def cost(self) -> None:
        return None

    async def aclose(self) -> None:
        pass

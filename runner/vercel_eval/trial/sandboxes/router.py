"""Connects the sandboxes of one trial to each other, and keeps what their outlets report."""

from collections import defaultdict
from contextlib import suppress

import anyio
from anyio.abc import ByteStream

from vercel_eval.errors import Fault, explain
from vercel_eval.network.allowlist import Address
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.spec.model import Route
from vercel_eval.text import clip
from vercel_eval.trial.sandboxes.services import SandboxServices

MAX_REFUSED = 100  # distinct hosts in a trial's records
_MAX_HOST = 300


class TrialServiceRouter:
    def __init__(self) -> None:
        self.refused: dict[str, str] = {}  # by host, a sentence that says why
        self.errors: list[str] = []  # the first outage, or error of the runner's own
        self._targets: dict[str, SandboxServices] = {}
        self._arrived: defaultdict[str, anyio.Event] = defaultdict(anyio.Event)

    def add(self, services: SandboxServices) -> None:
        """Let the connections that wait for this sandbox go on."""
        self._targets[services.spec.name] = services
        self._arrived[services.spec.name].set()

    async def dial(self, route: Route) -> ByteStream | None:
        await self._arrived[route.sandbox].wait()
        services = self._targets[route.sandbox]
        await services.until_ready(route.service)
        # The trial learns of a dead service or a lost sandbox by itself.
        with suppress(OperationFailed, Fault):
            return await services.sandbox.dial(services.ports[route.service], paced=True)
        return None

    def note_refusal(self, sandbox: str, host: Address, why: str) -> None:
        if len(self.refused) < MAX_REFUSED:
            name = clip(str(host), _MAX_HOST)
            self.refused.setdefault(name, f"sandbox `{sandbox}` was refused {name}: {why}")

    def note_outage(self, host: Address, why: str) -> None:
        if not self.errors:
            self.errors.append(f"the listed host {host} is down ({why})")

    def note_error(self, error: BaseException) -> None:
        if not self.errors:
            self.errors.append(f"the runner dropped a connection ({explain(error)})")

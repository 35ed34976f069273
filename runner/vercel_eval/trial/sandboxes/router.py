"""Routes connections between the sandboxes of one trial, and collects their network problems."""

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

_MAX_REFUSED_HOSTS = 100  # in a trial's records, since an agent can try any number of hosts
_MAX_HOST_LENGTH = 300  # more than any valid host name has


class TrialServiceRouter:
    """The `ServiceRouter` of one trial."""

    def __init__(self) -> None:
        self.refused: dict[str, str] = {}  # by host, a sentence that says why
        self.errors: list[str] = []  # the first outage, or error of the runner's own
        self._targets: dict[str, SandboxServices] = {}
        self._added: defaultdict[str, anyio.Event] = defaultdict(anyio.Event)

    def add(self, services: SandboxServices) -> None:
        """Make a sandbox's services reachable, and release the connections waiting for them."""
        self._targets[services.spec.name] = services
        self._added[services.spec.name].set()

    async def dial(self, route: Route) -> ByteStream | None:
        """Connect to the service of `route` once it is ready. None if the connection fails."""
        await self._added[route.sandbox].wait()
        services = self._targets[route.sandbox]
        await services.until_ready(route.service)
        # The phases report a dead service or a lost sandbox themselves.
        with suppress(OperationFailed, Fault):
            return await services.sandbox.dial(services.ports[route.service], flow_controlled=True)
        return None

    def note_refusal(self, sandbox: str, host: Address, why: str) -> None:
        if len(self.refused) < _MAX_REFUSED_HOSTS:
            name = clip(str(host), _MAX_HOST_LENGTH)
            self.refused.setdefault(name, f"sandbox `{sandbox}` was refused {name}: {why}")

    def note_outage(self, host: Address, why: str) -> None:
        if not self.errors:
            self.errors.append(f"the listed host {host} is down ({why})")

    def note_error(self, error: BaseException) -> None:
        if not self.errors:
            self.errors.append(f"the runner dropped a connection ({explain(error)})")

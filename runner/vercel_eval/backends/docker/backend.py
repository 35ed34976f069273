"""The docker backend.

The supervisor is the container's first process, and its stdin is attached to the runner: when the runner dies, the
container stops. Further connections are further supervisors, by `docker exec`.
"""

import os
from collections import defaultdict
from contextlib import suppress

import anyio
from anyio.abc import ByteStream, Process
from anyio.streams.stapled import StapledByteStream

from vercel_eval.backends import debian
from vercel_eval.backends.docker import images
from vercel_eval.backends.docker.client import capacity, docker, post, spawn
from vercel_eval.backends.protocol import Fit, Found, Notify, Recipe, Request, Settings, host_fit
from vercel_eval.backends.streams import Explained
from vercel_eval.errors import Fault, Problem, Refusal
from vercel_eval.sandbox.boot import portable
from vercel_eval.spec.model import Image, Spec

LABEL = "vercel-eval"
MAX_PROCESSES = 4096
_SNAPSHOTS = "localhost/vercel-eval/snapshot"
# The first start saves the image's ENV and WORKDIR in a file, where they survive any way of taking a snapshot.
_LAUNCH = f"""set -e
if [ ! -f /opt/image/env ]; then
  {{ {debian.ENSURE_PYTHON}; }} </dev/null >&2
  mkdir -p /opt/image
  [ "$PWD" != / ] || {{ mkdir -p /workspace; cd /workspace; }}
  export PWD IMAGE_PREFIX=/opt/image
  export -p > /opt/image/env
fi
. /opt/image/env
mkdir -p "$PWD"
cd "$PWD"
exec python3 "$@"
"""


def _launch() -> tuple[str, ...]:
    return ("-c", _LAUNCH, "sh", *portable().arguments)


class DockerBackend:
    isolation = "container"
    scope = "docker"
    jobs = 2 * (os.cpu_count() or 1)

    def __init__(self, settings: Settings, notify: Notify) -> None:
        self.settings: Settings = {"engine": _engine(), **settings}
        # Another engine would know none of the names, and so they would pass for removed.
        if self.settings["engine"] != _engine():
            raise Refusal(f"this run used the container engine `{self.settings['engine']}`; point DOCKER_HOST at it")
        self._notify = notify
        self._capacity: tuple[int, int, bool] | None = None
        self._present: set[str] = set()
        self._pulls: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._attached: dict[str, Process] = {}  # started, and not yet handed out by `connect`
        self._clients: defaultdict[str, list[Process]] = defaultdict(list)

    async def admit(self, spec: Spec) -> Fit:
        cpus, memory, can_limit = self._capacity = self._capacity or await capacity()
        fit = host_fit(spec, "docker", cpus, memory)
        for image in spec.used_images:
            if not isinstance(image.base, str) and "docker" not in image.base:
                fit.refusals.append(Problem(image.at, "`base` names no image for docker", "add `docker: REF`"))
        for sandbox in spec.sandboxes.values():
            if (sandbox.size.cpu or sandbox.size.memory) and not can_limit:
                fit.refusals.append(Problem(sandbox.at, "this container engine cannot enforce `cpu` and `memory`"))
        return fit

    async def recipe(self, image: Image) -> Recipe:
        return images.recipe(image)

    async def _pull(self, image: str) -> None:
        """Apart from `create`, so that it can be interrupted."""
        async with self._pulls[image]:
            if image not in self._present and not await self.has_snapshot(image):
                self._notify(f"pulling {image}")
                await docker("pull", "--quiet", "--", image)
            self._present.add(image)

    async def create(self, request: Request) -> None:
        image = request.snapshot or request.base or images.reference("linux")
        await self._pull(image)
        options = ["--name", request.name, "--interactive", "--user=0", "--hostname=sandbox", "--entrypoint=sh"]
        options += [
            "--no-healthcheck",
            "--log-driver=none",
            "--security-opt=no-new-privileges",
            f"--pids-limit={MAX_PROCESSES}",
        ]
        options += [f"--label={LABEL}.{key}={value}" for key, value in request.tags.items()]
        if request.network != "all":
            options.append("--network=none")
        if cpu := request.size.cpu:
            options.append(f"--cpus={max(0.01, min(cpu, self._capacity[0] if self._capacity else cpu)):.2f}")
        if memory := request.size.memory:
            options += [f"--{flag}={max(memory, 32 * 2**20)}" for flag in ("memory", "memory-swap")]
        # A create that is abandoned in flight could land after the removal that is meant to undo it.
        with anyio.fail_after(120, shield=True):
            await docker("create", *options, "--", image, *_launch())
        self._attached[request.name] = await self._supervisor(request.name, "start", "-ai", request.name)

    async def _supervisor(self, name: str, *arguments: str) -> Process:
        with anyio.CancelScope(shield=True):
            process = await spawn(*arguments)
            self._clients[name].append(process)
        if process.stdin:
            with suppress(anyio.BrokenResourceError):  # the stream will say why
                await process.stdin.send(portable().program)
        return process

    async def start(self, name: str) -> None:
        # In two steps: Podman's late cleanup of the last stop can undo an attach that comes before the start.
        await docker("start", name)
        self._attached[name] = await self._supervisor(name, "attach", name)

    async def connect(self, name: str) -> ByteStream:
        process = self._attached.pop(name, None) or await self._supervisor(name, "exec", "-i", name, "sh", *_launch())
        if not (process.stdin and process.stdout):
            raise Fault("the docker client has no pipes")
        return Explained(StapledByteStream(process.stdin, process.stdout), process)

    async def _let_go(self, name: str) -> None:
        self._attached.pop(name, None)
        for process in self._clients.pop(name, ()):
            with suppress(ProcessLookupError):
                process.kill()
            await process.aclose()

    async def stop(self, name: str) -> None:
        await docker("stop", "-t", "0", name)
        await self._let_go(name)

    async def snapshot(self, name: str) -> str:
        await self.stop(name)
        reference = f"{_SNAPSHOTS}:{name}"
        try:
            await docker("commit", name, reference)
        except Fault as fault:
            if "Decode(): EOF" not in str(fault):  # older Podman wants a body, which a newer client leaves out
                raise
            await post(f"/commit?container={name}&repo={_SNAPSHOTS}&tag={name}")
        return reference

    async def has_snapshot(self, reference: str) -> bool:
        try:
            await docker("image", "inspect", "--format={{.Id}}", "--", reference)
        except Fault as fault:
            if "no such image" not in str(fault).lower() and "not known" not in str(fault):
                raise
            return False
        return True

    async def delete_snapshot(self, reference: str) -> None:
        if await self.has_snapshot(reference):
            await docker("rmi", "--force", reference)

    async def destroy(self, name: str) -> None:
        try:
            # Podman's `rm --force` would first wait ten seconds for a SIGTERM that process 1 never hears.
            with suppress(Fault):
                await docker("kill", name)
            await docker("rm", "--force", "--volumes", name)
        except Fault:
            if await self.exists(name):
                raise
        finally:
            await self._let_go(name)

    async def exists(self, name: str) -> bool:
        return bool(await docker("ps", "--all", "--quiet", f"--filter=name={name}$"))

    async def list(self) -> list[Found]:
        shape = f'--format={{{{.Names}}}} {{{{.Label "{LABEL}.run"}}}}'
        return [
            Found(*line.split())
            for line in (await docker("ps", "--all", f"--filter=label={LABEL}.run", shape)).splitlines()
        ]

    def cost(self) -> None:
        return None

    async def aclose(self) -> None:
        for name in [*self._clients]:
            await self._let_go(name)


def _engine() -> str:
    return os.environ.get("DOCKER_HOST") or os.environ.get("DOCKER_CONTEXT") or "default"

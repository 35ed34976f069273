"""The docker backend.

The supervisor is the container's first process, and its stdin is attached to the runner, so the
container stops when the runner dies. Each further connection starts a further supervisor, through
`docker exec`.
"""

import os
import signal
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import anyio
from anyio.abc import ByteStream, Process
from anyio.streams.stapled import StapledByteStream

from vercel_eval.backends.docker import images, proxies
from vercel_eval.backends.docker.client import (
    EngineCapacity,
    capacity,
    docker,
    first_event,
    image_env,
    inspect_state,
    post,
    spawn,
)
from vercel_eval.backends.docker.launch import launch_arguments
from vercel_eval.backends.health import (
    KILLED_EXIT_CODES,
    MAX_PROCESSES,
    MIN_MEMORY,
    OUT_OF_MEMORY,
    SUPERVISOR_KILLED,
    Condition,
    memory_limit,
)
from vercel_eval.backends.protocol import (
    Admission,
    Capabilities,
    Found,
    Load,
    Notify,
    Recipe,
    Request,
    Settings,
    admit_on_host,
)
from vercel_eval.backends.streams import StreamWithStderr
from vercel_eval.errors import Fault, Problem, Refusal
from vercel_eval.sandbox.boot import portable
from vercel_eval.spec.model import Image, Size, Spec

LABEL = "vercel-eval"
CREATE_TIMEOUT = 300.0  # `docker create` is shielded from cancellation, so it needs a limit
_MIN_CPUS = 0.01  # the least that `--cpus` accepts
_EXIT_TIMEOUT = 2.0  # seconds for a broken container's clients to exit, before it is inspected
_SNAPSHOTS = "localhost/vercel-eval/snapshot"


class DockerBackend:
    capabilities = Capabilities(host_settings=("engine",), needs_proxy=True)
    isolation = "container"
    scope = "docker"
    jobs = 2 * (os.cpu_count() or 1)

    def __init__(self, settings: Settings, notify: Notify) -> None:
        self.settings: Settings = {"engine": _engine(), **settings}
        # Another engine would know none of the run's containers, and report them all as removed.
        if self.settings["engine"] != _engine():
            raise Refusal(
                f"this run used the container engine `{self.settings['engine']}`; "
                "point DOCKER_HOST at it"
            )
        self.host_disk: Path | None = None  # known after `admit`
        self._notify = notify
        self._capacity: EngineCapacity | None = None
        self._image_envs: dict[str, list[str]] = {}  # of the images known to be in the engine
        self._pulls: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._attached: dict[str, Process] = {}  # started, and not yet handed out by `connect`
        # The `docker` processes that are attached to each container.
        self._clients: defaultdict[str, list[Process]] = defaultdict(list)
        # The `docker exec` processes among those clients. An agent can kill the supervisor behind
        # one of these, but not the container's first process.
        self._exec_clients: defaultdict[str, list[Process]] = defaultdict(list)

    async def admit(self, spec: Spec) -> Admission:
        if self._capacity is None:
            self._capacity = await capacity()
        engine = self._capacity
        self.host_disk = _local_data_folder(engine.data_folder)
        admission = admit_on_host(spec, "docker", engine.cpus, engine.memory)
        for image in spec.used_images:
            if not isinstance(image.base, str) and "docker" not in image.base:
                message = "`base` names no image for docker"
                admission.refusals.append(Problem(image.at, message, "add `docker: REF`"))
        for sandbox in spec.sandboxes.values():
            if (sandbox.size.cpu or sandbox.size.memory) and not engine.can_limit:
                message = "this container engine cannot enforce `cpu` and `memory`"
                admission.refusals.append(Problem(sandbox.at, message))
        return admission

    def waiting_jobs(self, trial: Load) -> int:
        engine = self._capacity
        trial = replace(trial, is_light=False)  # no container is quick to start
        return trial.trials_that_fit(engine.cpus, engine.memory) if engine else self.jobs

    async def recipe(self, image: Image) -> Recipe:
        return images.recipe(image, await proxies.for_builds())

    async def _pull(self, image: str) -> list[str]:
        """Pull `image` if it is missing, and return its variables.

        A pull by `docker create` could not be cancelled.
        """
        async with self._pulls[image]:
            if image not in self._image_envs:
                env = await image_env(image)
                if env is None:
                    self._notify(f"pulling {image}")
                    await docker("pull", "--quiet", "--", image)
                    env = await image_env(image)
                self._image_envs[image] = env or []
            return self._image_envs[image]

    async def create(self, request: Request) -> None:
        image = request.snapshot or request.base or images.registry_image("linux")
        env = await self._pull(image)
        build_proxies = await proxies.for_builds() if request.builder else {}
        options = [
            "--name",
            request.name,
            "--interactive",
            "--user=0",
            "--hostname=sandbox",
            "--entrypoint=sh",
            "--no-healthcheck",
            "--log-driver=none",
            "--security-opt=no-new-privileges",
            f"--pids-limit={MAX_PROCESSES}",
        ]
        options += [f"--label={LABEL}.{key}={value}" for key, value in request.tags.items()]
        if request.network != "all":
            options.append("--network=none")
        options += self._size_options(request.size)
        options += proxies.blocking_options(env)
        # Shielded: a request that is cut short could create the container after its removal.
        with anyio.fail_after(CREATE_TIMEOUT, shield=True):
            await docker("create", *options, "--", image, *_shell_arguments())
        name = request.name
        self._attached[name] = await self._attach_supervisor(
            name, "start", "-ai", name, build_proxies=build_proxies
        )

    def _size_options(self, size: Size) -> list[str]:
        options = []
        if size.cpu:
            cpus = size.cpu
            if self._capacity:
                cpus = min(cpus, self._capacity.cpus)
            options.append(f"--cpus={max(cpus, _MIN_CPUS):.2f}")
        memory = max(size.memory, MIN_MEMORY) if size.memory else None
        if self._capacity and self._capacity.can_limit:
            memory = memory_limit(size.memory, self._capacity.memory)
        if memory:
            options += [f"--memory={memory}", f"--memory-swap={memory}"]
        return options

    async def _attach_supervisor(
        self, name: str, *arguments: str, build_proxies: Mapping[str, str] | None = None
    ) -> Process:
        """Run a `docker` command that attaches to a new supervisor, and send it its program."""
        with anyio.CancelScope(shield=True):
            process = await spawn(*arguments)
            self._clients[name].append(process)
        if process.stdin:
            with suppress(anyio.BrokenResourceError):  # It exited; its stream will say why.
                await process.stdin.send(proxies.first_line(build_proxies) + portable().program)
        return process

    async def start(self, name: str) -> None:
        # `start --attach` attaches first, and Podman's late cleanup of the last stop can undo that.
        await docker("start", name)
        self._attached[name] = await self._attach_supervisor(name, "attach", name)

    async def connect(self, name: str) -> ByteStream:
        process = self._attached.pop(name, None)
        if process is None:
            process = await self._attach_supervisor(
                name, "exec", "-i", name, "sh", *_shell_arguments()
            )
            self._exec_clients[name].append(process)
        if not (process.stdin and process.stdout):
            raise Fault("the docker client has no pipes")
        return StreamWithStderr(StapledByteStream(process.stdin, process.stdout), process)

    async def _end_clients(self, name: str) -> None:
        """End the `docker` processes that are attached to a container."""
        self._attached.pop(name, None)
        self._exec_clients.pop(name, None)
        for process in self._clients.pop(name, ()):
            with suppress(ProcessLookupError):
                process.kill()
            await process.aclose()

    async def stop(self, name: str) -> None:
        await docker("stop", "-t", "0", name)
        await self._end_clients(name)

    async def condition(self, name: str) -> Condition:
        # The engine learns of a container's end a moment after its streams have ended.
        with anyio.move_on_after(_EXIT_TIMEOUT):
            for client in self._clients.get(name, ()):
                await client.wait()
        state = await inspect_state(name)
        if state.oom_killed:
            return OUT_OF_MEMORY
        if state.running:
            exec_clients = self._exec_clients.get(name, ())
            was_killed = any(client.returncode in KILLED_EXIT_CODES for client in exec_clients)
            return SUPERVISOR_KILLED if was_killed else Condition()
        # Podman 4 never sets OOMKilled, so a kill for memory shows only as a SIGKILL. A `kill` or
        # `stop` event before `die` means that the engine sent the signal, and not the kernel.
        if state.exit_code == 128 + signal.SIGKILL:
            event = await first_event(name, ("kill", "stop", "die"), since=state.started_at)
            if event == "die":
                return Condition(killed_at=state.finished_at.timestamp())
        return Condition()

    async def disk_used(self, name: str) -> int:
        size = await docker("inspect", "--size", "--format={{json .SizeRw}}", name)
        return int(size) if size.isdecimal() else 0

    async def snapshot(self, name: str) -> str:
        await self.stop(name)
        reference = f"{_SNAPSHOTS}:{name}"
        try:
            await docker("commit", name, reference)
        except Fault as fault:
            # Older Podman wants a body in this request, and a newer client sends none.
            if "Decode(): EOF" not in str(fault):
                raise
            await post(f"/commit?container={name}&repo={_SNAPSHOTS}&tag={name}")
        return reference

    async def has_snapshot(self, reference: str) -> bool:
        return await image_env(reference) is not None

    async def delete_snapshot(self, reference: str) -> None:
        if await self.has_snapshot(reference):
            await docker("rmi", "--force", reference)

    async def destroy(self, name: str) -> None:
        try:
            # Podman's `rm --force` waits ten seconds after a SIGTERM that process 1 ignores.
            with suppress(Fault):
                await docker("kill", name)
            await docker("rm", "--force", "--volumes", name)
        except Fault:
            if await self.exists(name):
                raise
        finally:
            await self._end_clients(name)

    async def exists(self, name: str) -> bool:
        return bool(await docker("ps", "--all", "--quiet", f"--filter=name={name}$"))

    async def list(self) -> list[Found]:
        format_option = f'--format={{{{.Names}}}} {{{{.Label "{LABEL}.run"}}}}'
        listing = await docker("ps", "--all", f"--filter=label={LABEL}.run", format_option)
        return [Found(*line.split()) for line in listing.splitlines()]

    def cost(self) -> None:
        return None

    async def aclose(self) -> None:
        for name in [*self._clients]:
            await self._end_clients(name)


def _shell_arguments() -> tuple[str, ...]:
    return proxies.around_launch(launch_arguments())


def _engine() -> str:
    return os.environ.get("DOCKER_HOST") or os.environ.get("DOCKER_CONTEXT") or "default"


def _local_data_folder(data_folder: str) -> Path | None:
    """Return the engine's data folder, unless the engine runs on another machine or in a VM."""
    is_local = _engine() == "default" or _engine().startswith("unix://")
    return Path(data_folder) if is_local and os.path.isdir(data_folder) else None

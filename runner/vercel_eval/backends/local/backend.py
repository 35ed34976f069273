"""The local backend.

A sandbox is a folder and a supervisor. The supervisor inherits a listening Unix socket, whose path
is never mounted inside. The runner holds the supervisor's stdin, so when the runner dies, however
it dies, the sandbox ends too.
"""

import os
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import anyio
from anyio.abc import ByteStream, Process
from anyio.to_thread import run_sync
from msgspec import ValidationError

from vercel_eval.backends import installer_settings
from vercel_eval.backends.health import Condition, memory_limit
from vercel_eval.backends.local import bubblewrap, cgroups, disks, host, launch
from vercel_eval.backends.local.admission import add_local_limits, may_take_host_ports
from vercel_eval.backends.local.folders import copy_tree, remove_tree
from vercel_eval.backends.local.isolation_advice import how_to_isolate
from vercel_eval.backends.local.state import (
    IMAGE_FILE,
    SANDBOX_FILE,
    LocalImage,
    LocalSandbox,
    from_base,
    read_state,
    to_base,
    write_state,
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
    host_memory,
)
from vercel_eval.backends.streams import StreamWithStderr, read_final_stderr
from vercel_eval.errors import Fault, Refusal
from vercel_eval.paths import cache_dir, socket_dir, state_dir
from vercel_eval.sandbox.boot import precompiled
from vercel_eval.spec.model import Image, Spec

STOP_TIMEOUT = 3.0  # seconds for a supervisor to end its processes and exit, before SIGKILL
_PERSISTED_FOLDERS = ("workspace", "home")
_WRITABLE_FOLDERS = (*_PERSISTED_FOLDERS, "tmp")  # an image saves all of these


def _default_isolation() -> str:
    return "none" if bubblewrap.why_unavailable() else "bubblewrap"


async def _end_own_supervisor(process: Process) -> None:
    """Close the supervisor's stdin, and kill it if it has not exited soon after."""
    if process.stdin:
        await process.stdin.aclose()
    with anyio.move_on_after(STOP_TIMEOUT):
        await process.wait()
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    await process.aclose()


async def _ask_to_quit(address: Path) -> None:
    """End a supervisor that another client started, and wait until it has closed the stream."""
    with suppress(OSError, anyio.BrokenResourceError):
        async with await anyio.connect_unix(address) as stream:
            await stream.send(b'{"id": 0, "op": "quit"}\n')
            async for _ in stream:
                pass


def _files_folder(folder: Path, state: LocalSandbox) -> Path:
    """Return where the workspace, home and temporary files of the sandbox in `folder` are."""
    return folder / disks.MOUNT_POINT if state.has_own_disk else folder


def _is_listening(address: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(address)) == 0


class LocalBackend:
    capabilities = Capabilities(
        host_settings=("root", "images"), needs_proxy=True, shares_loopback=True
    )
    jobs = 2 * (os.cpu_count() or 1)

    def __init__(self, settings: Settings, notify: Notify) -> None:
        self.isolation = settings.get("isolation") or _default_isolation()
        self._root = Path(settings.get("root") or state_dir() / "sandboxes")
        self._images = Path(settings.get("images") or cache_dir() / "local")
        self.host_disk: Path | None = self._root
        self._persisted = self._root.with_name("snapshots")
        self.settings: Settings = {
            "name": "local",
            "isolation": self.isolation,
            "root": str(self._root),
            "images": str(self._images),
        }
        self.scope = f"local-{self.isolation}"
        self._isolation_was_chosen = "isolation" in settings
        self._processes: dict[str, Process] = {}
        self._spec_folders: set[Path] = set()

    async def admit(self, spec: Spec) -> Admission:
        cpus = os.cpu_count() or 1
        is_isolated = self.isolation != "none"
        admission = admit_on_host(spec, "local", cpus, host_memory(), sizes_disks=True)
        self._spec_folders.add(spec.path.resolve().parent)
        if self.isolation == "none":
            why = "--isolation none" if self._isolation_was_chosen else bubblewrap.why_unavailable()
            admission.notices.append(
                f"no isolation ({why}): commands run as you, with your files and your network"
            )
        elif bubblewrap.why_unavailable():
            why = bubblewrap.why_unavailable()
            raise Refusal(f"--isolation bubblewrap: {why}; {how_to_isolate()}")
        add_local_limits(spec, admission, is_isolated=is_isolated)
        for name, sandbox in spec.sandboxes.items():
            if may_take_host_ports(spec, sandbox, is_isolated=is_isolated):
                # Otherwise one trial's server could answer another trial's grader.
                self.jobs = 1
                admission.notices.append(
                    f"sandbox `{name}` shares this machine's ports, so by default trials take turns"
                )
        return admission

    def waiting_jobs(self, trial: Load) -> int:
        is_serial = self.jobs == 1
        return 1 if is_serial else trial.trials_that_fit(os.cpu_count() or 1, host_memory())

    async def recipe(self, image: Image) -> Recipe:
        runtimes = host.runtimes(image)
        # The build of an agent's `install` looks here, since its runtimes are on no PATH.
        env = {"HOST_RUNTIMES": ":".join(os.path.dirname(each.program) for each in runtimes)}
        installers = installer_settings.from_host()
        # Without isolation each builder has paths of its own, which installed programs remember.
        in_stages = self.isolation != "none"
        return Recipe(to_base(runtimes), env=env, installers=installers, in_stages=in_stages)

    async def create(self, request: Request) -> None:
        if request.snapshot:
            image = read_state(Path(request.snapshot, IMAGE_FILE), LocalImage)
        else:
            image = LocalImage([] if request.layer else from_base(request.base), prefix=None)
        base_prefix = image.prefix
        if request.layer:
            image = replace(image, private_runtimes=from_base(request.base))
        # A virtual environment cannot be moved, so an image is built where it will stay.
        build_prefix = self._images / request.name / "prefix"
        has_own_prefix = request.builder and not request.only_workspace
        if has_own_prefix:
            image = replace(image, prefix=str(build_prefix))

        folder = self._root / request.name
        folder.mkdir(parents=True, mode=0o700)
        may_change_image = bool(image.prefix) and not request.builder and self.isolation != "none"
        state = LocalSandbox(
            image=image,
            builder=request.builder,
            network=request.network,
            tags=dict(request.tags),
            memory=memory_limit(request.size.memory, host_memory()),
            cgroups=cgroups.groups_for(request.name),
            has_own_disk=bool(request.size.disk),
            shares_prefix=request.only_workspace,
            private_prefix=bubblewrap.writable_image_method(self._root)
            if may_change_image
            else None,
        )
        write_state(folder / SANDBOX_FILE, state)
        if has_own_prefix and base_prefix:
            await run_sync(copy_tree, Path(base_prefix), build_prefix)
        elif has_own_prefix:
            build_prefix.mkdir(parents=True)
        files = _files_folder(folder, state)
        for part in _WRITABLE_FOLDERS:
            (files / part).mkdir(parents=True)
            if request.snapshot and Path(request.snapshot, part).exists():
                await run_sync(copy_tree, Path(request.snapshot, part), files / part)
        if state.private_prefix and image.prefix:
            await run_sync(
                bubblewrap.prepare_writable_image, files, Path(image.prefix), state.private_prefix
            )
        if request.size.disk:
            await run_sync(disks.create, folder, request.size.disk)
        await self.start(request.name)

    def _state(self, name: str) -> LocalSandbox:
        try:
            return read_state(self._root / name / SANDBOX_FILE, LocalSandbox)
        except (FileNotFoundError, NotADirectoryError, ValueError, ValidationError):
            raise Fault(f"sandbox {name} no longer exists") from None

    def _launch(self, folder: Path, state: LocalSandbox) -> launch.Launch:
        files = _files_folder(folder, state)
        if self.isolation == "none":
            wrapper, env = launch.without_isolation(files, state)
        else:
            wrapper, env = launch.in_bubblewrap(files, state, self._spec_folders)
        if state.has_own_disk:
            wrapper = [*disks.mount_wrapper(folder), *wrapper]
        # A kept sandbox may be started again after the parent of its cgroup has gone.
        groups = [group for group in state.cgroups if Path(group).parent.exists()]
        return launch.Launch([*cgroups.create(groups, state.memory), *wrapper], env)

    async def start(self, name: str) -> None:
        state = self._state(name)
        folder = self._root / name
        wrapper, env = self._launch(folder, state)
        boot = precompiled()
        address = socket_dir() / name
        address.unlink(missing_ok=True)
        with ExitStack() as opened, anyio.CancelScope(shield=True):
            listener = opened.enter_context(socket.socket(socket.AF_UNIX))
            listener.bind(str(address))
            listener.listen()
            inherited = [listener.fileno()]
            if state.has_own_disk:  # the supervisor's spool must take no room on that disk
                inherited.append(opened.enter_context(tempfile.TemporaryFile(dir=folder)).fileno())
                env["SANDBOX_SPOOL"] = str(inherited[-1])
            process = await anyio.open_process(
                [*wrapper, host.RUNNER_PYTHON.program, *boot.arguments, str(listener.fileno())],
                cwd=folder if state.has_own_disk else folder / "workspace",
                env=env,
                stdout=subprocess.DEVNULL,
                pass_fds=inherited,
                # Ctrl-C must reach only the runner, which then cleans up in order.
                start_new_session=True,
            )
            self._processes[name] = process
        if process.stdin:
            with suppress(anyio.BrokenResourceError):  # It exited; `connect` will say why.
                await process.stdin.send(boot.program)

    async def connect(self, name: str) -> ByteStream:
        process = self._processes.get(name)
        try:
            return StreamWithStderr(await anyio.connect_unix(socket_dir() / name), process)
        except OSError:
            stderr = await read_final_stderr(process)
            raise Fault(f"sandbox {name} is not running. {stderr}".strip()) from None

    async def stop(self, name: str) -> None:
        address = socket_dir() / name
        if name in self._processes:
            await _end_own_supervisor(self._processes.pop(name))
        elif _is_listening(address):
            await _ask_to_quit(address)
        address.unlink(missing_ok=True)
        with suppress(Fault):  # The sandbox was never created.
            await run_sync(cgroups.remove, self._state(name).cgroups)

    async def condition(self, name: str) -> Condition:
        return cgroups.condition(self._state(name).cgroups)

    async def disk_used(self, name: str) -> int:
        # `du` goes on after an error, such as a file that is deleted while it counts.
        done = await anyio.run_process(["du", "-sk", self._root / name], check=False)
        return int(done.stdout.split()[0]) * 1024 if done.stdout else 0

    async def snapshot(self, name: str) -> str:
        await self.stop(name)
        state = self._state(name)
        # Images can be rebuilt, so they go in the cache. Persisted files cannot.
        parent = self._images if state.builder else self._persisted
        parts = _WRITABLE_FOLDERS if state.builder else _PERSISTED_FOLDERS
        saved = parent / name
        if state.has_own_disk:
            await run_sync(disks.copy_out, self._root / name, parts, saved)
        else:
            for part in parts:
                await run_sync(copy_tree, self._root / name / part, saved / part)
        # This is written last, because it marks the snapshot as complete.
        write_state(saved / IMAGE_FILE, state.image)
        return str(saved)

    async def has_snapshot(self, reference: str) -> bool:
        try:
            prefix = read_state(Path(reference, IMAGE_FILE), LocalImage).prefix
        except (OSError, ValueError, ValidationError):
            return False
        # An image's prefix may be in the folder of its first stage, and be deleted with that stage.
        # Persisted files cannot be made again, so they are used even without their image.
        is_image = Path(reference).parent == self._images
        return Path(prefix).is_dir() if is_image and prefix else True

    async def delete_snapshot(self, reference: str) -> None:
        await run_sync(remove_tree, Path(reference))

    async def destroy(self, name: str) -> None:
        await self.stop(name)
        # Delete the incomplete folder that an interrupted build or snapshot has left.
        for saved in (self._images / name, self._persisted / name):
            if saved.exists() and not await self.has_snapshot(str(saved)):
                await self.delete_snapshot(str(saved))
        await run_sync(remove_tree, self._root / name)

    async def exists(self, name: str) -> bool:
        return (self._root / name).exists() or _is_listening(socket_dir() / name)

    async def list(self) -> list[Found]:
        found = []
        for folder in sorted(self._root.glob("*")):
            with suppress(Fault):
                found.append(Found(folder.name, self._state(folder.name).tags["run"]))
        return found

    def cost(self) -> None:
        return None

    async def aclose(self) -> None:
        for name in [*self._processes]:
            await self.stop(name)

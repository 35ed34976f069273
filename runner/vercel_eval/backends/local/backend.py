"""The local backend.

A sandbox is a folder and a supervisor, which inherits a listening Unix socket that is never mounted inside.
The supervisor's stdin is its lifeline: when the runner dies, however it dies, so does the sandbox.
"""

import json
import os
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ByteStream, Process
from anyio.to_thread import run_sync

from vercel_eval.backends.local import bubblewrap, host
from vercel_eval.backends.local.folders import copy_tree, remove_tree
from vercel_eval.backends.protocol import Fit, Found, Notify, Recipe, Request, Settings, host_fit
from vercel_eval.backends.streams import Explained, last_words
from vercel_eval.errors import Fault, Problem, Refusal
from vercel_eval.paths import cache_dir, socket_dir, state_dir
from vercel_eval.sandbox.boot import precompiled
from vercel_eval.spec.model import Image, Spec

_SAVED = ("workspace", "home")


class LocalBackend:
    jobs = 2 * (os.cpu_count() or 1)

    def __init__(self, settings: Settings, notify: Notify) -> None:
        self.isolation = settings.get("isolation") or ("none" if bubblewrap.obstacle() else "bubblewrap")
        self._root = Path(settings.get("root") or state_dir() / "sandboxes")
        self._images = Path(settings.get("images") or cache_dir() / "local")
        self._persisted = self._root.with_name("snapshots")
        self.settings: Settings = {
            "name": "local",
            "isolation": self.isolation,
            "root": str(self._root),
            "images": str(self._images),
        }
        self.scope = f"local-{self.isolation}"
        self._chosen = "isolation" in settings
        self._processes: dict[str, Process] = {}
        self._spec_folders: set[Path] = set()

    async def admit(self, spec: Spec) -> Fit:
        fit = host_fit(spec, "local", os.cpu_count() or 1, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
        self._spec_folders.add(spec.path.resolve().parent)
        if self.isolation == "none":
            why = "--isolation none" if self._chosen else bubblewrap.obstacle()
            fit.notices.append(f"no isolation ({why}): commands run as you, with your files and your network")
        elif obstacle := bubblewrap.obstacle():
            raise Refusal(f"--isolation bubblewrap: {obstacle}")
        for image in spec.used_images:
            if image.dockerfile:
                fit.refusals.append(
                    Problem(image.at, "the local backend cannot build a Dockerfile", "use --backend docker")
                )
            try:
                host.runtimes(image)
            except LookupError as lack:
                fit.refusals.append(Problem(image.at, f"on the local backend this image needs {lack}"))
            if missing := " ".join(host.missing_packages(image.apt)):
                message = f"the local backend installs no system packages, and this machine lacks: {missing}"
                fit.refusals.append(
                    Problem(image.at, message, f"run `sudo apt-get install {missing}`, or use another backend")
                )
        for name, sandbox in spec.sandboxes.items():
            listens = any(each.port for each in sandbox.services.values()) or (
                name == spec.agent.sandbox and spec.agent.keep_processes
            )
            if listens and (self.isolation == "none" or sandbox.network == "all"):
                self.jobs = 1  # or one trial's server could answer another's grader
                fit.notices.append(f"sandbox `{name}` shares this machine's ports, so by default trials take turns")
        return fit

    async def recipe(self, image: Image) -> Recipe:
        base = json.dumps([vars(runtime) for runtime in host.runtimes(image)])
        return Recipe(base, env=host.installer_env())

    async def create(self, request: Request) -> None:
        folder = self._root / request.name
        image: dict[str, Any] = {"runtimes": json.loads(request.base or "[]"), "prefix": None}
        if request.snapshot:
            image = json.loads(Path(request.snapshot, "image.json").read_bytes())
        if request.builder:  # a virtual environment cannot move, so the image is built where it will stay
            image["prefix"] = str(self._images / request.name / "prefix")
        folder.mkdir(parents=True, mode=0o700)
        about = {"image": image, "builder": request.builder, "network": request.network, "tags": dict(request.tags)}
        (folder / "sandbox.json").write_text(json.dumps(about))
        if request.builder:
            Path(image["prefix"]).mkdir(parents=True)
        for name in (*_SAVED, "tmp"):
            (folder / name).mkdir()
            if request.snapshot and name in _SAVED:
                await run_sync(copy_tree, Path(request.snapshot, name), folder / name)
        await self.start(request.name)

    def _about(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self._root / name / "sandbox.json").read_bytes()))
        except (OSError, ValueError):
            raise Fault(f"sandbox {name} no longer exists") from None

    def _launch(self, name: str) -> tuple[list[str], dict[str, str]]:
        """What goes before the interpreter on the command line, and the whole environment."""
        folder, about = self._root / name, self._about(name)
        prefix = about["image"]["prefix"]
        runtimes = [host.Runtime(**each) for each in about["image"]["runtimes"]] or [host.OWN_PYTHON]
        path = [os.path.dirname(runtime.program) for runtime in runtimes]
        path.sort(key=lambda each: each.startswith("/usr/"))  # the system's folder may hold other versions
        env = {
            "LANG": "C.UTF-8",
            "USER": "user",
            "PATH": ":".join([*path, "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"]),
        }
        if self.isolation == "none":
            env |= {"HOME": str(folder / "home"), "TMPDIR": str(folder / "tmp"), "IMAGE_PREFIX": prefix or ""}
            return [], env
        shown = [runtime.prefix for runtime in (host.OWN_PYTHON, *runtimes)]
        wrapper = bubblewrap.command(
            folder,
            prefix=prefix,
            builder=about["builder"],
            network=about["network"] == "all",
            shown=shown + (host.installer_files() if about["builder"] else []),
            hidden={Path.home(), state_dir(), cache_dir(), *self._spec_folders},
        )
        return wrapper, env | {"HOME": bubblewrap.HOME, "IMAGE_PREFIX": bubblewrap.PREFIX}

    async def start(self, name: str) -> None:
        wrapper, env = self._launch(name)
        boot = precompiled()
        address = socket_dir() / name
        address.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, anyio.CancelScope(shield=True):
            listener.bind(str(address))
            listener.listen()
            process = self._processes[name] = await anyio.open_process(
                [*wrapper, host.OWN_PYTHON.program, *boot.arguments, str(listener.fileno())],
                cwd=self._root / name / "workspace",
                env=env,
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # Ctrl-C is for the runner, which then cleans up in order
            )
        if process.stdin:
            with suppress(anyio.BrokenResourceError):  # `connect` reports why
                await process.stdin.send(boot.program)

    async def connect(self, name: str) -> ByteStream:
        process = self._processes.get(name)
        try:
            return Explained(await anyio.connect_unix(socket_dir() / name), process)
        except OSError:
            raise Fault(f"sandbox {name} is not running. {await last_words(process)}".strip()) from None

    async def stop(self, name: str) -> None:
        if process := self._processes.pop(name, None):
            if process.stdin:
                await process.stdin.aclose()
            with anyio.move_on_after(3):
                await process.wait()
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            await process.aclose()
        elif self._answers(name):
            with suppress(OSError, anyio.BrokenResourceError):
                async with await anyio.connect_unix(socket_dir() / name) as stream:
                    await stream.send(b'{"id": 0, "op": "quit"}\n')
                    async for _ in stream:
                        pass
        (socket_dir() / name).unlink(missing_ok=True)

    def _answers(self, name: str) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(socket_dir() / name)) == 0

    async def snapshot(self, name: str) -> str:
        await self.stop(name)
        # Images can be rebuilt, so they go in the cache. Persisted files cannot.
        saved = (self._images if self._about(name)["builder"] else self._persisted) / name
        for part in _SAVED:
            await run_sync(copy_tree, self._root / name / part, saved / part)
        (saved / "image.json").write_text(json.dumps(self._about(name)["image"]))  # last: it marks the snapshot whole
        return str(saved)

    async def has_snapshot(self, reference: str) -> bool:
        return Path(reference, "image.json").is_file()

    async def delete_snapshot(self, reference: str) -> None:
        await run_sync(remove_tree, Path(reference))

    async def destroy(self, name: str) -> None:
        await self.stop(name)
        for saved in (self._images / name, self._persisted / name):
            if saved.exists() and not await self.has_snapshot(str(saved)):
                await self.delete_snapshot(str(saved))
        await run_sync(remove_tree, self._root / name)

    async def exists(self, name: str) -> bool:
        return (self._root / name).exists() or self._answers(name)

    async def list(self) -> list[Found]:
        found = []
        for folder in sorted(self._root.glob("*")):
            with suppress(Fault):
                found.append(Found(folder.name, self._about(folder.name)["tags"]["run"]))
        return found

    def cost(self) -> None:
        return None

    async def aclose(self) -> None:
        for name in [*self._processes]:
            await self.stop(name)

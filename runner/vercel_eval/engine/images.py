"""Builds each image once, in a builder sandbox, and caches it by content."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import anyio

from vercel_eval.backends.protocol import Backend, Recipe, Request
from vercel_eval.engine.recipes import LIST_NPM, LIST_PIP, install_commands
from vercel_eval.engine.resources import Resources
from vercel_eval.engine.snapshots import Shelf
from vercel_eval.errors import Fault
from vercel_eval.paths import cache_dir
from vercel_eval.records.folder import RunFolder, now
from vercel_eval.records.results import Record
from vercel_eval.sandbox.channels import Listener
from vercel_eval.sandbox.link import Declined
from vercel_eval.sandbox.session import Sandbox
from vercel_eval.spec.model import Image, meaning
from vercel_eval.spec.sources import Source
from vercel_eval.steps import files_of
from vercel_eval.text import clip, digest, parse_json

BUILD_LOG_LIMIT = 8 * 2**20
LOGS = ("build.stderr", "build.stdout")


def image_key(image: Image, recipe: Recipe) -> str:
    return digest([recipe.base, recipe.commands, meaning(image.copy), install_commands(image), image.run])


class Images:
    def __init__(self, backend: Backend, resources: Resources, folder: RunFolder) -> None:
        self.used: dict[str, Record] = {}  # by key
        self.commands: list[Record] = []
        self._backend, self._resources, self._folder = backend, resources, folder
        self._faults: dict[str, Fault] = {}
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)

    async def snapshot(self, image: Image, deadline: float) -> str:
        recipe = await self._backend.recipe(image)
        key = image_key(image, recipe)
        sources = filter(None, (image.dockerfile, image.context, *image.copy.values()))
        about = {
            "name": image.name,
            "key": key,
            "base": recipe.base,
            "sources": {each.written: each.digest for each in sources},
        }
        async with self._locks[key]:
            if key not in self.used and key not in self._faults:
                try:
                    with anyio.fail_after(deadline):
                        self.used[key] = about | await self._obtain(image, recipe, key, deadline)
                except TimeoutError:
                    self._faults[key] = Fault(f"image `{image.name}` was not built within {deadline:g}s", logs=LOGS)
                except Fault as fault:
                    self._faults[key] = fault
        if known := self._faults.get(key):
            raise Fault(str(known), at=image.at, logs=known.logs)
        return str(self.used[key]["snapshot"])

    async def _obtain(self, image: Image, recipe: Recipe, key: str, deadline: float) -> Record:
        shelf = Shelf(self._backend, cache_dir() / "images", key)
        async with shelf.locked(lambda: self._folder.notice(f"waiting for another run to build image `{image.name}`")):
            if cached := await shelf.get():
                self._folder.event("image.cached", image=image.name, key=key)
                return cached | {"cached": True}
            if shelf.recorded():
                self._folder.notice(
                    f"the snapshot of image `{image.name}` is gone or has expired, so it is built again"
                )
            self._folder.event("image.build", image=image.name, key=key)
            if recipe.prepare:
                with self._step(image, f"make {recipe.base}") as listener:
                    await recipe.prepare(listener)
            name = self._resources.reserve("builder", None)
            try:
                request = Request(
                    name, {}, base=recipe.base, builder=True, size=image.builder, network="all", lifetime=deadline
                )
                packages = await self._build(image, recipe, await self._resources.create("builder", request, "build"))
                with anyio.CancelScope(shield=True):  # or there could be a snapshot that nothing remembers
                    await self._resources.disconnect(name)
                    entry = {"snapshot": await self._backend.snapshot(name), "built": now(), "packages": packages}
                    shelf.put(entry)
            finally:
                survivors = await self._resources.release([name])
            if survivors:
                raise Fault(survivors[0])
            return entry | {"cached": False}

    async def _build(self, image: Image, recipe: Recipe, builder: Sandbox) -> Record:
        builder.env = dict(recipe.env)
        await _upload(builder, recipe.files)
        for command in recipe.commands:
            await self._run(image, builder, command)
        await _upload(builder, image.copy)
        for command in (*install_commands(image), *image.run):
            await self._run(image, builder, command)
        return {
            "apt": list(image.apt),
            "pip": await _listing(builder, LIST_PIP) if image.needs_python else {},
            "npm": {
                name: about.get("version")
                for name, about in (await _listing(builder, LIST_NPM) if image.npm else {})
                .get("dependencies", {})
                .items()
            },
        }

    @contextmanager
    def _step(self, image: Image, command: str) -> Iterator[Listener]:
        """Records one command of the build and its output."""
        entry: Record = {"image": image.name, "command": command, "ok": False}
        self.commands.append(entry)
        self._folder.event("image.step", image=image.name, command=command)
        logs = {stream: self._folder.log(name, self._progress(image)) for stream, name in ((1, LOGS[1]), (2, LOGS[0]))}
        try:
            yield lambda stream, data: logs[stream](stream, data)
        except Fault as fault:
            raise Fault(f"image `{image.name}`: {fault}", logs=LOGS) from None
        finally:
            for log in logs.values():
                log.close()
        entry["ok"] = True

    async def _run(self, image: Image, builder: Sandbox, command: str) -> None:
        with self._step(image, command) as listener:
            if code := (await builder.run(["sh", "-ec", command], limit=BUILD_LOG_LIMIT, listener=listener)).exit_code:
                raise Fault(f"`{clip(command.strip(), 200)}` exited with {code}")

    def _progress(self, image: Image) -> Callable[[str], None]:
        return lambda text: self._folder.observer({"type": "image.output", "image": image.name, "text": text})


async def _upload(builder: Sandbox, sources: Mapping[str, Source]) -> None:
    try:
        await builder.write(file for target, source in sources.items() for file in files_of(source, target))
    except Declined as error:
        raise Fault(f"cannot copy files to {', '.join(sources)}: {error}") from None


async def _listing(builder: Sandbox, command: str) -> Any:
    output = await builder.run(["sh", "-c", command])
    try:
        return parse_json(output.stdout)
    except ValueError:
        raise Fault(f"cannot list the image's packages: {clip(output.stderr, 500)}") from None

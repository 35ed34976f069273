"""Gives a run the snapshot of each image: from the cache, or built once for all its trials."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import anyio

from vercel_eval.backends.protocol import Backend
from vercel_eval.backends.resources import Resources
from vercel_eval.errors import Fault
from vercel_eval.images.building import Build, LayerBuild
from vercel_eval.images.layer import layer_key
from vercel_eval.images.snapshots import BuiltImage, image_entry
from vercel_eval.images.stages import Stage, image_key, last_stage
from vercel_eval.records.codec import now
from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.types.events import ImageBuild, ImageCached
from vercel_eval.records.types.resources import (
    BUILD_LOGS,
    BuildCommand,
    ImageEntry,
    PackagesEntry,
    UsedImage,
)
from vercel_eval.spec.model import Image
from vercel_eval.timeouts import pausable_timeout


class ImageCache:
    """The images of one run. Each is looked up or built at most once, however many trials ask."""

    def __init__(self, backend: Backend, resources: Resources, folder: RunFolder) -> None:
        self.used: dict[str, UsedImage] = {}  # by key
        self.commands: list[BuildCommand] = []
        self._backend = backend
        self._resources = resources
        self._folder = folder
        self._faults: dict[str, Fault] = {}  # a build that failed is not tried again in this run
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)

    async def snapshot(self, image: Image, deadline: float) -> str:
        """The reference of the image's snapshot. Raises `Fault` if it cannot be built."""
        recipe = await self._backend.recipe(image)

        def plan() -> Build:
            return Build(image, recipe, self._folder, self.commands, last_stage(image, recipe))

        return await self._obtain_once(image, image_key(image, recipe), plan, deadline)

    async def layer(self, install: Image, base_snapshot: str | None, deadline: float) -> str:
        """Return the reference of a snapshot that adds an agent's `install` to `base_snapshot`."""
        recipe = await self._backend.recipe(install)
        # The layer gets its own runtimes. The backend's commands would add them to the task's.
        only_apt = Image(at=install.at, name=install.name, apt=install.apt)
        recipe = replace(recipe, commands=(await self._backend.recipe(only_apt)).commands)
        key = layer_key(install, recipe, base_snapshot)
        stage = Stage(key, run=install.run)
        build = LayerBuild(install, recipe, self._folder, self.commands, stage, base_snapshot)
        return await self._obtain_once(install, key, lambda: build, deadline)

    async def _obtain_once(
        self, image: Image, key: str, plan: Callable[[], Build], deadline: float
    ) -> str:
        """Only the first trial that asks calls `plan`, which goes through every copied file."""
        async with self._locks[key]:
            if key not in self.used and key not in self._faults:
                try:
                    with pausable_timeout(deadline) as limit:
                        self.used[key] = await self._obtain_image(plan(), deadline)
                    if limit.cancelled_caught:
                        raise TimeoutError
                except TimeoutError:
                    message = f"image `{image.name}` was not built within {deadline:g}s"
                    self._faults[key] = Fault(message, logs=BUILD_LOGS)
                except Fault as fault:
                    self._faults[key] = fault
        if key in self._faults:
            raise Fault(str(self._faults[key]), at=image.at, logs=self._faults[key].logs)
        return self.used[key].entry.snapshot

    async def _obtain_image(self, build: Build, deadline: float) -> UsedImage:
        name, key = build.image.name, build.stage.key
        index_entry = image_entry(self._backend, key)
        async with index_entry.locked(lambda: self._announce_wait(name)):
            built = await index_entry.usable()
            if built:
                self._folder.event(ImageCached(image=name, key=key))
                return _used_image(build, built, cached=True)
            if index_entry.recorded():
                self._folder.notice(
                    f"the snapshot of image `{name}` is gone or has expired, so it is built again"
                )
            self._folder.event(ImageBuild(image=name, key=key))
            return _used_image(build, await self._build(build, deadline), cached=False)

    async def _obtain_first_stage(self, build: Build, deadline: float) -> BuiltImage:
        """Look up or build a first stage, which other images may share.

        An image is always locked before its first stage, so builds cannot deadlock.
        """
        key = build.stage.key
        index_entry = image_entry(self._backend, key)
        async with (
            self._locks[key],
            index_entry.locked(lambda: self._announce_wait(build.image.name)),
        ):
            if key in self._faults:
                raise self._faults[key]
            try:
                return await index_entry.usable() or await self._build(build, deadline)
            except Fault as fault:
                self._faults[key] = fault
                raise

    def _announce_wait(self, image: str) -> None:
        self._folder.notice(f"waiting for another run to build image `{image}`")

    async def _build(self, build: Build, deadline: float) -> BuiltImage:
        """Build a stage on its parent, and record its snapshot. The caller holds its lock."""
        if build.stage.parent:
            first = replace(build, stage=build.stage.parent)
            parent = await self._obtain_first_stage(first, deadline)
            build = replace(build, base_snapshot=parent.snapshot)
        else:
            await build.prepare_base()
        name = self._resources.reserve("builder", None)
        request = build.request(name, deadline)
        try:
            builder = await self._resources.create("builder", request, "build")
            packages = await build.install(builder)
            # An interruption here could leave a snapshot that nothing remembers.
            with anyio.CancelScope(shield=True):
                await self._resources.disconnect(name)
                snapshot = await self._backend.snapshot(name)
                built = BuiltImage(snapshot=snapshot, built=now(), packages=packages)
                image_entry(self._backend, build.stage.key).put(built)
        finally:
            survivors = await self._resources.release([name])
        if survivors:
            raise Fault(survivors[0])
        return built


def _used_image(build: Build, built: BuiltImage, *, cached: bool) -> UsedImage:
    image, key = build.image, build.stage.key
    sources = (image.dockerfile, image.context, image.project, *image.copy.values())
    entry = ImageEntry(
        name=image.name,
        key=key,
        base=build.recipe.base,
        sources={source.written: source.digest for source in sources if source},
        snapshot=built.snapshot,
        built=built.built,
        cached=cached,
    )
    installed = built.packages
    packages = PackagesEntry(
        image=image.name, key=key, apt=list(image.apt), pip=installed.pip, npm=installed.npm
    )
    return UsedImage(entry, packages)


_Entry = TypeVar("_Entry", ImageEntry, PackagesEntry)


def store_images(folder: RunFolder, images: ImageCache) -> None:
    """Record what a run built and used. A resumed run adds to its earlier records."""
    stored = StoredRun(folder.path)
    used = images.used.values()

    entries = stored.read("images.json", list[ImageEntry]) or []
    folder.write("images.json", _append_new(entries, [image.entry for image in used]))

    packages = stored.read("packages.json", list[PackagesEntry]) or []
    folder.write("packages.json", _append_new(packages, [image.packages for image in used]))

    commands = stored.read("build-command.json", list[BuildCommand]) or []
    folder.write("build-command.json", commands + images.commands)


def _append_new(earlier: list[_Entry], current: list[_Entry]) -> list[_Entry]:
    known = {entry.key for entry in earlier}
    return earlier + [entry for entry in current if entry.key not in known]

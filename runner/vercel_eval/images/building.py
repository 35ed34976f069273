"""Builds one stage of an image in a builder sandbox, and records the commands and their output."""

import posixpath
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, closing, contextmanager
from dataclasses import dataclass, replace

from vercel_eval.backends.installer_settings import InstallerSettings
from vercel_eval.backends.protocol import Recipe, Request
from vercel_eval.errors import Fault
from vercel_eval.images import credentials, layer
from vercel_eval.images.commands import (
    IMAGE_PREFIX,
    list_npm_command,
    list_pip_command,
)
from vercel_eval.images.stages import Stage
from vercel_eval.json_types import Json
from vercel_eval.records.store.folder import STDERR, STDOUT, Log, RunFolder
from vercel_eval.records.types.events import ImageOutput, ImageStep
from vercel_eval.records.types.resources import (
    BUILD_LOGS,
    BUILD_STDERR,
    BUILD_STDOUT,
    BuildCommand,
    Packages,
)
from vercel_eval.sandbox.agent_prefix import AGENT_PREFIX, EXPORT_AGENT_PATH
from vercel_eval.sandbox.channels import OutputListener
from vercel_eval.sandbox.link import OperationFailed
from vercel_eval.sandbox.session import File, Sandbox
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.model import Image
from vercel_eval.spec.model.projects import npm_project
from vercel_eval.steps import files_to_upload
from vercel_eval.text import clip, parse_json

BUILD_LOG_LIMIT = 8 * 2**20  # bytes kept of each stream of a command, so that logs stay bounded


@dataclass(frozen=True)
class Build:
    """The build of one stage of an image."""

    image: Image
    recipe: Recipe
    folder: RunFolder
    commands: list[BuildCommand]  # the run's record, which this build adds to
    stage: Stage
    base_snapshot: str | None = None  # what the builder starts from, in place of the recipe's base

    def request(self, name: str, lifetime: float) -> Request:
        """Return the request that creates the builder sandbox."""
        return Request(
            name,
            tags={},
            base=self.recipe.base,
            snapshot=self.base_snapshot,
            builder=True,
            size=self.image.builder,
            network="all",
            lifetime=lifetime,
            only_workspace=self.stage.changes_only_workspace,
        )

    async def prepare_base(self) -> None:
        """Make the base, where the backend must do that before there can be a builder."""
        if self.recipe.prepare:
            with self._recorded(f"make {self.recipe.base}") as listener:
                await self.recipe.prepare(listener)

    async def install(self, builder: Sandbox) -> Packages:
        """Put the stage's contents into `builder`, and return the packages that it then has."""
        builder.env = dict(self.recipe.env)
        if not self.stage.parent:
            await _upload(builder, self.recipe.files)
            await self._add_runtimes(builder)
        packages = await self._add_contents(builder)
        leaking_files = await credentials.files_with_credentials(builder, self.recipe.installers)
        if leaking_files:
            raise Fault(
                f"image `{self.image.name}` is not saved, because the host's credentials for pip "
                f"or npm are in {clip(', '.join(leaking_files), 500)}"
            )
        return packages

    async def _add_runtimes(self, builder: Sandbox) -> None:
        """Run the recipe's commands. They are the runner's own, so they get the host's proxy."""
        settings = self.recipe.installers
        async with AsyncExitStack() as stack:
            if self.recipe.commands and settings.variables:
                await stack.enter_async_context(credentials.temporary_settings(builder, settings))
            for command in self.recipe.commands:
                await self._run(builder, command)

    async def _add_contents(self, builder: Sandbox) -> Packages:
        await _upload(builder, self.stage.copy)
        await self._install_and_run(builder, [each.command for each in self.stage.installs])
        if not self.stage.is_last:
            return Packages(apt=[], pip={}, npm={})  # the last stage lists them all
        npm = [list_npm_command(IMAGE_PREFIX)] if self.image.npm else []
        return await _packages(self.image, builder, list_pip_command(IMAGE_PREFIX), npm)

    async def _install_and_run(
        self, builder: Sandbox, installs: Sequence[str], wrap: Callable[[str], str] = str
    ) -> None:
        """Run `installs` with the host's credentials, then the spec's `run` without them."""
        settings = self.recipe.installers
        if installs:
            async with credentials.temporary_settings(builder, settings) as folder:
                # The installers' caches and logs name the addresses that they used.
                builder.env["TMPDIR"] = folder
                for command in installs:
                    await self._run(builder, command, wrap(command))
        if self.stage.run:
            async with credentials.temporary_settings(builder, settings.public()):
                for command in self.stage.run:
                    await self._run(builder, command, wrap(command))

    async def _run(self, builder: Sandbox, command: str, script: str = "") -> None:
        """Run and record `command`. A `script` is run in its place, as when it must be wrapped."""
        with self._recorded(command) as listener:
            argv = ["sh", "-ec", script or command]
            output = await builder.run(
                argv, group=credentials.BUILD_GROUP, limit=BUILD_LOG_LIMIT, listener=listener
            )
            if output.exit_code:
                raise Fault(f"`{clip(command.strip(), 200)}` exited with {output.exit_code}")

    @contextmanager
    def _recorded(self, command: str) -> Iterator[OutputListener]:
        """Record one command and whether its block succeeds. Gives a listener for its output."""
        name = self.image.name
        entry = BuildCommand(image=name, command=command)
        self.commands.append(entry)
        self.folder.event(ImageStep(image=name, command=command))
        redactor = self.folder.redactor.with_secrets(credentials.secrets(self.recipe.installers))
        with (
            closing(Log(self.folder.path / BUILD_STDOUT, redactor, self._show)) as stdout,
            closing(Log(self.folder.path / BUILD_STDERR, redactor, self._show)) as stderr,
        ):
            logs = {STDOUT: stdout, STDERR: stderr}
            try:
                yield lambda stream, data: logs[stream](stream, data)
            except Fault as fault:
                raise Fault(f"image `{name}`: {fault}", logs=BUILD_LOGS) from None
        entry.ok = True

    def _show(self, text: str) -> None:
        self.folder.observer(ImageOutput(image=self.image.name, text=text))


@dataclass(frozen=True)
class LayerBuild(Build):
    """Adds an agent's `install` to `base_snapshot`, or to the backend's default image."""

    def request(self, name: str, lifetime: float) -> Request:
        return replace(super().request(name, lifetime), layer=True)

    async def _add_contents(self, builder: Sandbox) -> Packages:
        prefix = (await builder.run(["sh", "-c", f'printf %s "{AGENT_PREFIX}"'])).stdout
        image = self.image
        sources = {layer.PROJECT_FOLDER: image.project} if image.project else {}
        for path, source in [*sources.items(), *image.copy.items()]:
            await _upload(builder, {posixpath.join(prefix, path): source})
        await self._install_and_run(
            builder,
            layer.layer_installs(image),
            lambda command: layer.functions() + layer.in_layer(command),
        )
        await self._check(builder)
        npm = [list_npm_command(AGENT_PREFIX)] if image.npm else []
        if npm_project(image.project):
            npm.append(f"cd {layer.PROJECT_FOLDER}; npm ls --json")
        pip = list_pip_command(AGENT_PREFIX)
        return await _packages(image, builder, pip, [layer.in_layer(each) for each in npm])

    async def _check(self, builder: Sandbox) -> None:
        """Prove that the programs start where a trial starts them, without the build's PATH."""
        async with credentials.temporary_settings(builder, InstallerSettings()) as folder:
            as_the_agent = f"{EXPORT_AGENT_PATH}; cd {shlex.quote(folder)}\n"
            script = f"{layer.functions()}{as_the_agent}check_programs"
            await self._run(builder, "check_programs", script)
            if self.image.check:
                await self._run(builder, self.image.check, as_the_agent + self.image.check)


async def _upload(builder: Sandbox, sources: Mapping[str, Source]) -> None:
    files: list[File] = []
    for target, source in sources.items():
        files += files_to_upload(source, target)
    try:
        await builder.write(files)
    except OperationFailed as error:
        raise Fault(f"cannot copy files to {', '.join(sources)}: {error}") from None


async def _packages(
    image: Image, builder: Sandbox, pip_command: str, npm_commands: Sequence[str]
) -> Packages:
    pip = await _listing(builder, pip_command) if image.needs_python else {}
    versions: dict[str, str | None] = {}
    for command in npm_commands:
        installed = (await _listing(builder, command)).get("dependencies", {})
        versions |= {name: about.get("version") for name, about in installed.items()}
    return Packages(apt=list(image.apt), pip=pip, npm=versions)


async def _listing(builder: Sandbox, command: str) -> Json:
    output = await builder.run(["sh", "-c", command])
    try:
        return parse_json(output.stdout)
    except ValueError:
        raise Fault(f"cannot list the image's packages: {clip(output.stderr, 500)}") from None

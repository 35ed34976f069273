"""Divides an image's build into at most two stages, each of which is cached as a snapshot.

A spec's order is: runtimes, `copy`, packages, `run`. An install that cannot need the copied files
moves ahead of them, into a first stage, so that an edit to those files does not repeat the install.
Everything else stays in one builder, so that such an edit adds only one snapshot.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile

from packaging.requirements import InvalidRequirement, Requirement

from vercel_eval.backends.protocol import Recipe
from vercel_eval.images.commands import Install, installs
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.model import Image
from vercel_eval.steps import files_to_upload
from vercel_eval.text import digest

# Raise this when images that earlier versions cached must not be used.
_CACHE_FORMAT = 5
# npm's grammar for a package of a registry: `name` or `@scope/name`, then perhaps a range or a tag.
_NPM_PACKAGE = re.compile(r"(@[\w.-]+/)?\w[\w.-]*(@[\w*^~<>=][\w*^~<>=|+. -]*)?")
_PATH_COMPONENT = re.compile(r"[\w.+-]+")


@dataclass(frozen=True)
class Stage:
    """What one builder adds to the snapshot of `parent`. With no parent, it adds the runtimes."""

    key: str
    parent: "Stage | None" = None
    copy: Mapping[str, Source] = field(default_factory=dict)
    installs: tuple[Install, ...] = ()
    run: tuple[str, ...] = ()
    is_last: bool = True  # only the last stage's snapshot is an image

    @property
    def changes_only_workspace(self) -> bool:
        # Installs come before `copy` only if all its targets are in the workspace.
        return bool(self.parent and self.parent.installs) and not (self.installs or self.run)


def image_key(image: Image, recipe: Recipe) -> str:
    """The image's key in the cache: a hash of all that goes into it."""
    return _key(recipe, image.copy, installs(image), image.run)


def last_stage(image: Image, recipe: Recipe) -> Stage:
    """Return the stage whose snapshot is the image. Its parent, if any, is the first stage."""
    whole = Stage(image_key(image, recipe), None, image.copy, installs(image), image.run)
    if not recipe.in_stages:
        return whole

    early = _installs_before_copy(image, recipe)
    late = whole.installs[len(early) :]
    # Programs take their settings from hidden files, such as `.python-version`.
    hidden = _select(image.copy, lambda name: name.startswith(".")) if early else {}
    rest = _select(image.copy, lambda name: not name.startswith(".")) if early else image.copy
    if not (recipe.commands or early) or not (rest or late or image.run):
        return whole  # one of the two stages would be empty

    # Unrelated projects share a first stage, and in two registries a name can mean two packages.
    key = digest([_key(recipe, hidden, early), recipe.installers.registries()])
    first = Stage(key, copy=hidden, installs=early, is_last=False)
    return replace(whole, parent=first, copy=rest, installs=late)


def _key(
    recipe: Recipe,
    copy: Mapping[str, Source],
    installed: Iterable[Install],
    run: Iterable[str] = (),
) -> str:
    # A single file that is copied to a folder keeps its name, which its source's digest lacks.
    copied = [
        (target, next((file.path for file in files_to_upload(source, target)), ""), source.digest)
        for target, source in copy.items()
    ]
    commands = [install.command for install in installed]
    return digest([_CACHE_FORMAT, recipe.base, recipe.commands, copied, commands, list(run)])


def _installs_before_copy(image: Image, recipe: Recipe) -> tuple[Install, ...]:
    """Return the installs up to the first whose arguments or settings may lead to a copied file."""
    if not image.copy:
        return installs(image)
    copied = {
        _first_component(file.path)
        for target, source in image.copy.items()
        for file in files_to_upload(source, target)
    }
    # Outside the workspace, a file can be any program's settings.
    if copied & {"", ".."} or _names_any(recipe.installers.values(), {".", *copied}):
        return ()

    def is_independent(install: Install) -> bool:
        is_from_registry = _is_pip_package if install.program == "pip" else _NPM_PACKAGE.fullmatch
        # An archive's name, such as `app.tgz`, is a valid name for a package too.
        return all(map(is_from_registry, install.entries)) and not _names_any(
            install.entries, copied
        )

    return tuple(takewhile(is_independent, installs(image)))


def _is_pip_package(entry: str) -> bool:
    try:
        return Requirement(entry).url is None
    except InvalidRequirement:
        return False


def _names_any(texts: Iterable[str], names: Collection[str]) -> bool:
    return any(word in names for text in texts for word in _PATH_COMPONENT.findall(text))


def _first_component(path: str) -> str:
    """Return the workspace's entry that holds `path`, or "" if `path` is absolute."""
    return posixpath.normpath(path).partition("/")[0]


def _select(copy: Mapping[str, Source], wanted: Callable[[str], bool]) -> dict[str, Source]:
    """Return the part of `copy` that goes to the workspace's entries whose names are `wanted`."""
    selected = {}
    for target, source in copy.items():
        uploads = zip(source.files, files_to_upload(source, target), strict=True)
        files = tuple(file for file, upload in uploads if wanted(_first_component(upload.path)))
        if files:
            selected[target] = replace(source, files=files)
    return selected

"""Writes what a run built and used. A resumed run adds to the records of its earlier parts."""

from typing import TypeVar

from vercel_eval.images.cache import Images
from vercel_eval.records.folder import RunFolder
from vercel_eval.records.images import BuildCommand, ImageEntry, PackagesEntry
from vercel_eval.records.stored_run import StoredRun

Keyed = TypeVar("Keyed", ImageEntry, PackagesEntry)


def store_images(folder: RunFolder, images: Images) -> None:
    stored = StoredRun(folder.path)
    used = images.used.values()

    entries = stored.read("images.json", list[ImageEntry]) or []
    folder.write("images.json", _with_new(entries, [image.entry for image in used]))

    packages = stored.read("packages.json", list[PackagesEntry]) or []
    folder.write("packages.json", _with_new(packages, [image.packages for image in used]))

    commands = stored.read("build-command.json", list[BuildCommand]) or []
    folder.write("build-command.json", commands + images.commands)


def _with_new(earlier: list[Keyed], current: list[Keyed]) -> list[Keyed]:
    known = {entry.key for entry in earlier}
    return earlier + [entry for entry in current if entry.key not in known]

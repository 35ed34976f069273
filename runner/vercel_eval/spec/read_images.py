"""Reads `images`."""

import posixpath
from dataclasses import replace

from vercel_eval.errors import SpecError
from vercel_eval.spec.host.dockerignore import docker_ignores
from vercel_eval.spec.host.sources import Source
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import Image, Size
from vercel_eval.spec.templates.names import TemplateNames


def read_image(name: str, place: SpecValue, names: TemplateNames) -> Image:
    names.literal(place, "an image gets no secrets, and its scripts are never rendered")
    dockerfile = _dockerfile(place)
    return Image(
        at=place.at,
        name=name,
        dockerfile=dockerfile,
        context=_context(place, dockerfile) if dockerfile else None,
        base=place["base"].get("linux"),
        apt=tuple(sorted(place["apt"].texts())),
        pip=place["pip"].texts(),
        npm=place["npm"].texts(),
        copy={target: each.source() for target, each in place["copy"].items()},
        run=place["run"].texts(),
        builder=read_size(place["builder"]),
    )


def read_install(place: SpecValue, names: TemplateNames) -> Image | None:
    """An agent's `install`, which has some of the keys of an image."""
    return read_image("agent's install", place, names) if place.value else None


def read_size(place: SpecValue) -> Size:
    return Size(cpu=place["cpu"].number(), memory=place["memory"].size(), disk=place["disk"].size())


def _dockerfile(place: SpecValue) -> Source | None:
    if "dockerfile" not in place:
        if "context" in place:
            place.lacks("`context` goes with `dockerfile`")
        return None
    for key in ("base", "apt", "pip", "npm", "copy", "run"):
        if key in place:
            message = f"`{key}` cannot be combined with `dockerfile`"
            place[key].error(message, "say it in the Dockerfile")
    return place["dockerfile"].source()


def _context(place: SpecValue, dockerfile: Source) -> Source | None:
    """The files that the Dockerfile can copy: by default, those in its own folder."""
    if not dockerfile.files:  # it could not be read, which has been reported
        return None
    is_one_file = [file.name for file in dockerfile.files] == [""]
    if not is_one_file:
        place["dockerfile"].error("`dockerfile` names a file", "give the folder as `context`")
        return None
    context = place["context"]
    if "context" not in place:
        beside_it = posixpath.dirname(place["dockerfile"].value) or "."
        context = replace(place["dockerfile"], value=beside_it)
    host = place.notes.host
    folder = host.reach(context.writer.parent / context.value)
    if folder.is_file():
        context.error("`context` names a folder")
    try:
        return context.source(ignored=docker_ignores(dockerfile.path, folder, host))
    except SpecError as error:
        place.notes.problems += error.problems
        return None

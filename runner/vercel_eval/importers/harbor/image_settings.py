"""Finds out how an image would start: from its Dockerfile, or from the container engine."""

import json
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from vercel_eval.importers.conversion import read_text

_INSTRUCTION = re.compile(r"^[ \t]*([A-Za-z]+)[ \t]+(.*)", re.MULTILINE)
# Docker's own images that set no ENTRYPOINT, USER or WORKDIR.
_IMAGES_WITHOUT_SETTINGS = re.compile(
    r"(docker\.io/)?(library/)?(alpine|debian|fedora|python|ubuntu)([:@].*)?"
)
_INSPECT_TIMEOUT = 20  # seconds; an engine that hangs is treated as if it lacked the image


@dataclass(frozen=True)
class ImageSettings:
    """An image's ENTRYPOINT, CMD, USER, WORKDIR and EXPOSE."""

    entrypoint: tuple[str, ...] = ()
    command: tuple[str, ...] = ()
    user: str = ""
    has_workdir: bool = False
    ports: tuple[int, ...] = ()
    unknown_base: str = ""  # the base image, if its own settings could not be read


@cache
def inspect_image(reference: str) -> ImageSettings:
    """Return the settings of an image that the engine already has. Nothing is pulled."""
    if _IMAGES_WITHOUT_SETTINGS.fullmatch(reference):
        return ImageSettings()
    inspect = ["docker", "image", "inspect", "--format={{json .Config}}", "--", reference]
    try:
        done = subprocess.run(inspect, capture_output=True, check=True, timeout=_INSPECT_TIMEOUT)
        config = json.loads(done.stdout) or {}
    except (OSError, subprocess.SubprocessError, ValueError):
        return ImageSettings(unknown_base=reference)
    return ImageSettings(
        entrypoint=tuple(config.get("Entrypoint") or ()),
        command=tuple(config.get("Cmd") or ()),
        user=config.get("User") or "",
        has_workdir=_is_a_workdir(config.get("WorkingDir") or ""),
        ports=_ports(" ".join(config.get("ExposedPorts") or ())),
    )


def parse_dockerfile(dockerfile: Path) -> ImageSettings:
    """Return the settings of the Dockerfile's last stage."""
    settings = ImageSettings()
    stages: dict[str, ImageSettings] = {}
    stage = ""
    has_own_command = False
    for word, rest in _INSTRUCTION.findall(read_text(dockerfile).replace("\\\n", " ")):
        rest = rest.strip()
        match word.upper():
            # `from x import y` is not a stage: it is Python in a here-document.
            case "FROM" if rest and " import " not in rest:
                stages[stage] = settings
                words = [each for each in rest.split() if not each.startswith("--")] or [rest]
                settings = stages.get(words[0].lower()) or inspect_image(words[0])
                stage = words[-1].lower() if len(words) > 1 else ""
                has_own_command = False
            case "ENTRYPOINT":  # Docker then clears an inherited CMD
                command = settings.command if has_own_command else ()
                settings = replace(settings, entrypoint=_words(rest), command=command)
            case "CMD":
                settings = replace(settings, command=_words(rest))
                has_own_command = True
            case "USER" if re.fullmatch(r"\S+", rest):
                settings = replace(settings, user=rest)
            case "WORKDIR":
                settings = replace(settings, has_workdir=_is_a_workdir(rest))
            case "EXPOSE":
                settings = replace(settings, ports=(*settings.ports, *_ports(rest)))
    return settings


def _is_a_workdir(path: str) -> bool:
    return bool(path.strip("/"))


def _ports(text: str) -> tuple[int, ...]:
    return tuple(int(port) for port in re.findall(r"(?<!\S)(\d+)(?:/tcp)?(?!\S)", text))


def _words(instruction: str) -> tuple[str, ...]:
    """Return the words of an ENTRYPOINT or CMD, which is a JSON list or a line for the shell."""
    if instruction.startswith("["):
        with suppress(ValueError):
            return tuple(str(word) for word in json.loads(instruction))
    return ("sh", "-c", instruction)

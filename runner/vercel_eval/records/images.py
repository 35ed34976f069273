"""What a run records of the images that it used."""

from msgspec import Struct

BUILD_STDOUT = "build.stdout"
BUILD_STDERR = "build.stderr"
BUILD_LOGS = (BUILD_STDERR, BUILD_STDOUT)


class ImageEntry(Struct, frozen=True, kw_only=True):
    """An entry of `images.json`."""

    name: str
    key: str  # in the cache
    base: str
    sources: dict[str, str]  # the digest of each host path
    snapshot: str
    built: str  # when
    cached: bool


class Packages(Struct, frozen=True, kw_only=True):
    """The packages of an image, with their versions where those are known."""

    apt: list[str]
    pip: dict[str, str | None]
    npm: dict[str, str | None]


class PackagesEntry(Packages, frozen=True, kw_only=True):
    """An entry of `packages.json`."""

    image: str
    key: str


class BuildCommand(Struct, kw_only=True):
    """An entry of `build-command.json`."""

    image: str
    command: str
    ok: bool = False


class UsedImage(Struct, frozen=True):
    entry: ImageEntry
    packages: PackagesEntry

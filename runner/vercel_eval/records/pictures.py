"""The images that tools return. They are stored as files, which the trajectory refers to."""

import base64
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from vercel_eval.json_types import Json

MAX_PICTURES = 64 * 2**20  # bytes in one trial, which stay in memory until the agent has ended
_MEDIA_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # those that ATIF allows
_NAME_LENGTH = 16


@dataclass(frozen=True)
class Picture:
    media_type: str
    path: str  # from the trial's folder


@dataclass
class Pictures:
    files: dict[str, bytes] = field(default_factory=dict)  # by path
    size: int = 0

    def keep(self, blocks: Iterable[Mapping[str, Json]]) -> list[Picture]:
        """Keep and return the images among MCP content blocks, as far as there is room."""
        kept = []
        for block in blocks:
            data = _image_data(block)
            if not data:
                continue
            name = hashlib.sha256(data).hexdigest()[:_NAME_LENGTH]
            path = f"images/{name}.{block['mimeType'].removeprefix('image/')}"
            if path not in self.files and self.size + len(data) <= MAX_PICTURES:
                self.files[path] = data
                self.size += len(data)
            if path in self.files:
                kept.append(Picture(block["mimeType"], path))
        return kept


def _image_data(block: Mapping[str, Json]) -> bytes:
    """The bytes of the image in `block`, or none if it holds no usable one."""
    if block.get("type") != "image" or block.get("mimeType") not in _MEDIA_TYPES:
        return b""
    try:
        return base64.b64decode(block.get("data", ""))
    except ValueError:
        return b""

"""Unpacks archives and compressed files, so that they can be searched for secrets."""

import bz2
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Protocol

MAX_UNPACKED = 16 * 2**20  # bytes from one file, with those of nested archives
_MAX_DEPTH = 8
_PIECE_SIZE = 4096  # a decompressor copies whatever follows the end of its stream
_PACK_HEADER = 12
_OFFSET_DELTA, _NAME_DELTA = 6, 7  # the types of a pack's objects that name a base
_SHA1_SIZE = 20


class CannotUnpack(Exception):
    """The archive is damaged, encrypted, too large, or of a format that Python cannot read."""


class _Decompressor(Protocol):
    @property
    def eof(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, max_length: int, /) -> bytes: ...


def is_archive(data: bytes) -> bool:
    return _reader_of(data) is not None


def unpacked(data: bytes) -> Iterator[bytes]:
    """All that `data` holds at any depth, or nothing if it is no archive. Raises `CannotUnpack`."""
    bytes_left = MAX_UNPACKED
    pending = [(data, 0)]
    while pending:
        packed, depth = pending.pop()
        read = _reader_of(packed)
        try:
            for member in read(packed) if read else ():
                bytes_left -= len(member)
                if bytes_left < 0 or depth >= _MAX_DEPTH:
                    raise CannotUnpack
                pending.append((member, depth + 1))
                yield member
        except Exception as error:  # each library raises many kinds of error for damaged data
            raise CannotUnpack from error


def _stream(decompressor: _Decompressor, data: bytes, start: int) -> tuple[bytes, int]:
    """The content of the compressed stream at `start`, and the offset of that stream's end."""
    content = bytearray()
    while not decompressor.eof:
        piece = data[start : start + _PIECE_SIZE]
        start += len(piece)
        content += decompressor.decompress(piece, MAX_UNPACKED + 1 - len(content))
        if not piece or len(content) > MAX_UNPACKED:
            raise CannotUnpack
    return bytes(content), start - len(decompressor.unused_data)


def _streams(new: Callable[[], _Decompressor], data: bytes) -> Iterator[bytes]:
    """`gzip >> log.gz` appends a stream, and a reader gets all the streams as one text."""
    content, start = bytearray(), 0
    end = len(data.rstrip(b"\0"))  # `tar` may pad its output
    while start < end and len(content) <= MAX_UNPACKED:
        more, start = _stream(new(), data, start)
        content += more
    yield bytes(content)


def _git_pack(data: bytes) -> Iterator[bytes]:
    start = _PACK_HEADER
    for _ in range(int.from_bytes(data[8:_PACK_HEADER])):
        kind = data[start] >> 4 & 7
        start = _after_number(data, start)
        if kind == _OFFSET_DELTA:
            start = _after_number(data, start)
        elif kind == _NAME_DELTA:
            start += _SHA1_SIZE
        content, start = _stream(zlib.decompressobj(), data, start)
        yield content


def _after_number(data: bytes, start: int) -> int:
    while data[start] & 0x80:
        start += 1
    return start + 1


def _zip(data: bytes) -> Iterator[bytes]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for member in archive.infolist():
            # With other methods, `zipfile` unpacks without a limit on memory.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise CannotUnpack
            yield _limited(archive.open(member))


def _tar(data: bytes) -> Iterator[bytes]:
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:", ignore_zeros=True) as archive:
        for member in archive:
            if member.isfile() and (file := archive.extractfile(member)):
                yield _limited(file)


def _limited(file: IO[bytes]) -> bytes:
    with file:
        return file.read(MAX_UNPACKED + 1)


def _unsupported(data: bytes) -> Iterator[bytes]:
    raise CannotUnpack


_Reader = Callable[[bytes], Iterator[bytes]]
# By the pattern that a file of that format starts with.
_READERS: dict[bytes, _Reader] = {
    rb"\x1f\x8b|x[\x01\x5e\x9c\xda]": partial(
        _streams, partial(zlib.decompressobj, zlib.MAX_WBITS | 32)
    ),
    rb"BZh[1-9]": partial(_streams, bz2.BZ2Decompressor),
    rb"\xfd7zXZ\0": partial(_streams, lzma.LZMADecompressor),
    rb"PACK\0\0\0": _git_pack,
    rb"PK\x03\x04": _zip,
    rb"(?s).{257}ustar": _tar,
    # Zstandard, LZ4, 7-Zip, RAR and Git's bundles
    rb"\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|7z\xbc\xaf|Rar!\x1a|# v\d git bundle": _unsupported,
}


def _reader_of(data: bytes) -> _Reader | None:
    reader = next((it for start, it in _READERS.items() if re.match(start, data)), None)
    try:
        if reader:
            data.decode()
    except UnicodeDecodeError:
        return reader
    return None  # a text, such as `x^2`, can start as an archive does

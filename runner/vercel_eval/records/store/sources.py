"""`sources.json`: keeps host files in a run's folder, so that a replay has them as they were."""

from collections.abc import Iterable
from pathlib import Path

from vercel_eval.records.store.folder import RunFolder
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.types.replay import SOURCES_FILE, KeptFile, KeptSource, KeptSources
from vercel_eval.spec.host.files import HostFile, Source

MAX_KEPT_BYTES = 64 * 2**20  # of one source; a larger one would delay every run and fill the disk


def keep_sources(folder: RunFolder, sources: Iterable[Source]) -> None:
    """Store the files of each of `sources`, redacted. Raises OSError."""
    store = WorkStore(folder.path)
    kept: KeptSources = {}

    def keep(file: HostFile) -> KeptFile:
        if file.link is not None:
            return KeptFile(name=file.name, link=file.link)
        content = store.add_content(folder.redactor.content(file.path.read_bytes()))
        return KeptFile(name=file.name, executable=file.executable, content=content)

    for source in set(sources):
        if sum(file.path.lstat().st_size for file in source.files) <= MAX_KEPT_BYTES:
            files = [keep(file) for file in source.files]
            kept[source.digest] = KeptSource(name=source.path.name, files=files)
    if kept:
        folder.write(SOURCES_FILE, dict(sorted(kept.items())))


def kept_source(kept: KeptSource, store: WorkStore) -> Source:
    """A `Source` whose files are those in the run's folder. Raises `Refusal` if one is damaged."""
    files = tuple(
        HostFile(file.name, Path(), link=file.link)
        if file.link is not None
        else HostFile(file.name, store.content_path(file.content or ""), file.executable)
        for file in kept.files
    )
    return Source(kept.name, Path(kept.name), files)

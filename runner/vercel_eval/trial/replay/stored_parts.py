"""Rebuilds the checks, states and plan that an earlier run stored, from `task.json`'s form."""

from collections.abc import Iterator
from pathlib import Path

from vercel_eval.checks.kinds.registry import KINDS
from vercel_eval.checks.kinds.skipped import SkippedCheck
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.store.sources import MAX_KEPT_BYTES, kept_source
from vercel_eval.records.store.work import WorkStore
from vercel_eval.records.stored_fields import ALWAYS, FIELDS
from vercel_eval.records.stored_form import FORMS
from vercel_eval.records.types.replay import Replay
from vercel_eval.spec.host.files import HostFiles, IgnoreFile, Source
from vercel_eval.spec.introspection import walk
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.value import LoadNotes, SpecValue
from vercel_eval.spec.model import Check, Content, State, Step, Task
from vercel_eval.spec.templates.names import TemplateNames
from vercel_eval.spec.yaml.document import Document
from vercel_eval.trial.replay.errors import CannotReplay

_DOCUMENT = Document("task.json", "")


class StoredParts(HostFiles):
    """Turns stored parts of a spec back into objects.

    A stored spec has a hash in place of each host path. As `HostFiles`, this class finds the files
    with that hash, in the current spec or among those that the run kept.
    """

    def __init__(self, replay: Replay, current: Task, store: WorkStore) -> None:
        super().__init__(Path())
        self._form = FORMS[replay.form]
        self._kept = replay.sources
        self._store = store
        self._current = {source.digest: source for source in sources_in(current)}
        self._at = _DOCUMENT.locate(())
        names = TemplateNames({}, current.secrets, dry_render=False)
        self._declared = Declarations(names, current.sandboxes, servers=())

    def source(
        self,
        written: str,
        defining_file: Path,
        ignored: IgnoreFile | None = None,
        exclude: tuple[str, ...] = (),
    ) -> Source:
        if written in self._current:  # unlike the kept files, these are not redacted
            return self._current[written]
        if written not in self._kept:
            raise CannotReplay(
                "files of a grader or the plan have changed, and the run kept no copy, as they "
                f"exceed {MAX_KEPT_BYTES // 2**20} MiB. Give large files a path of their own"
            )
        return kept_source(self._kept[written], self._store)

    def check(self, stored: JsonObject, *, with_test: bool) -> Check:
        """The stored check. Unless `with_test`, it only holds the place of its stored result."""
        fields = self._fields(Check, stored)
        kind, options = fields.pop("kind"), fields.pop("options")
        if not with_test:
            fields.pop("when", None)
            return Check(at=self._at, test=SkippedCheck(), **fields)
        # The run has validated the options, so any problem noted here is ignored.
        notes = LoadNotes(self)
        place = SpecValue(_with_hashes_as_paths(options), (), _DOCUMENT, set(), notes)
        return Check(at=self._at, test=KINDS[kind].read(place, self._declared), **fields)

    def state(self, stored: JsonObject) -> State:
        fields: JsonObject = self._fields(State, stored) | {"step": self.step(stored["step"])}
        return State(at=self._at, **fields)

    def step(self, stored: JsonObject) -> Step:
        fields = self._fields(Step, stored)
        content = fields.pop("content", None)
        if content and content[0] == "from":
            content = ["from", self.source(content[1]["sha256"], Path())]
        if isinstance(fields["target"], list):
            fields["target"] = tuple(fields["target"])
        return Step(at=self._at, content=Content(*content) if content else None, **fields)

    def _fields(self, part: type, stored: JsonObject) -> JsonObject:
        defaults = {name: it for name, it in FIELDS[part].items() if it is not ALWAYS}
        return defaults | dict(self._form.restore(stored))


def sources_in(part: object) -> Iterator[Source]:
    return (each for each in walk(part) if isinstance(each, Source))


def _with_hashes_as_paths(options: JsonObject) -> JsonObject:
    """A source is stored as `{"sha256": HASH}`, and a check names each under a key of `files`."""
    files: dict[str, Json] = options.get("files", {})
    return options | {"files": {name: it["sha256"] for name, it in files.items()}}

"""`task.json` and `source-hashes.json`: the specs of a run, as they were when it ran."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from vercel_eval.errors import Refusal
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.records.store.run_files import TaskFile
from vercel_eval.records.store.stored_run import StoredRun
from vercel_eval.records.stored_form import CURRENT_FORM, FORMS, Form, spec_digest
from vercel_eval.records.types.results import SpecEntry
from vercel_eval.records.types.trials import CheckPhase
from vercel_eval.spec.model import Spec
from vercel_eval.text import digest

SCORING_KEYS = ("checks", "verify", "metrics", "pass_at")


class SourceHashes(Struct, frozen=True, kw_only=True):
    """In `source-hashes.json`, one host path of one spec."""

    sha256: str
    files: dict[str, str]
    left_out: dict[str, str]  # by file name, why the file was left out


@dataclass(frozen=True)
class StoredSpec:
    """A spec of an earlier run. To compare with it, convert the other spec with `form.store`."""

    form: Form
    content: JsonObject

    @property
    def prompt(self) -> str:
        return str(self.content["prompt"])

    @property
    def secrets(self) -> list[str]:
        return list(self.content.get("secrets", []))

    def state(self, name: str) -> Json:
        """The stored state of that name, or None if there was none."""
        return self.content.get("state", {}).get(name)

    def checks(self, phase: CheckPhase) -> list[JsonObject]:
        return list(self.content.get("checks" if phase == "grade" else "verify", []))

    @property
    def metrics(self) -> list[JsonObject]:
        return list(self.content.get("metrics", []))

    def for_case(self, case: str) -> "StoredSpec":
        """The spec with the overrides of `case` applied. An empty override counts too."""
        own = self._cases[case].get("own", {})
        content = {**self.content, **own, "cases": [self._cases[case]]}
        return StoredSpec(self.form, content)

    def vars_of(self, case: str) -> JsonObject:
        return dict(self.form.restore(self._cases[case].get("vars", {})))

    def plan_of(self, case: str) -> list[JsonObject]:
        """The stored steps of the case's plan, or else of the spec's plan."""
        own = self._cases[case].get("plan")
        return list(self.content["agent"].get("plan") or [] if own is None else own)

    @cached_property
    def _cases(self) -> dict[str, JsonObject]:
        return {case["id"]: case for case in self.content["cases"]}

    def changed_keys(self, current: JsonObject) -> list[str]:
        """The top-level keys in which `current`, a spec in the same form, differs."""
        return [
            key
            for key in current | self.content
            if digest(current.get(key)) != digest(self.content.get(key))
        ]

    def with_scoring_of(self, spec: Spec) -> JsonObject:
        """The stored spec, with its `SCORING_KEYS` taken from `spec`."""
        current = self.form.store(spec)
        task = _with_scoring(self.content, current)
        now = {case["id"]: case for case in current["cases"]}
        task["cases"] = [_case_with_scoring(case, now.get(case["id"])) for case in task["cases"]]
        return task


def _with_scoring(played: JsonObject, current: JsonObject) -> JsonObject:
    task = {key: value for key, value in played.items() if key not in SCORING_KEYS}
    return task | {key: current[key] for key in SCORING_KEYS if key in current}


def _case_with_scoring(played: JsonObject, current: JsonObject | None) -> JsonObject:
    own = _with_scoring(played.get("own", {}), (current or {}).get("own", {}))
    case = {key: value for key, value in played.items() if key != "own"}
    return case | {"own": own} if own else case


def spec_entry(spec: Spec, form: int = CURRENT_FORM) -> SpecEntry:
    """The spec's entry in a run's records, with the digests that stored form `form` has."""
    inexact = spec_digest(spec, with_spelling=False)
    if not FORMS[form].keeps_spelling:
        return SpecEntry(name=spec.name, path=str(spec.path), digest=inexact)
    return SpecEntry(
        name=spec.name, path=str(spec.path), digest=spec.digest, digest_without_spelling=inexact
    )


def task_file(specs: Iterable[Spec], form: int = CURRENT_FORM) -> TaskFile:
    return TaskFile(form=form, tasks=[FORMS[form].store(spec) for spec in specs])


def read_task_file(run: StoredRun) -> TaskFile:
    file = run.read("task.json", TaskFile) or TaskFile(tasks=[])
    if file.form not in FORMS:
        raise Refusal(f"{run.path} has specs in form {file.form}; upgrade vercel-eval to read it")
    return file


def stored_specs(file: TaskFile) -> dict[str, StoredSpec]:
    """The specs in `file`, by name."""
    return {task["name"]: StoredSpec(FORMS[file.form], task) for task in file.tasks}


def source_hashes(spec: Spec) -> dict[str, SourceHashes]:
    """The hashes of the host files that `spec` names, by the paths as they are written."""
    return {
        source.label: SourceHashes(
            sha256=source.digest,
            files={file.name or source.path.name: file.digest for file in source.files},
            left_out=dict(source.left_out),
        )
        for source in spec.sources
    }

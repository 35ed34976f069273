"""Scores one trial again, from its records alone."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, replace

from vercel_eval.checks.protocol import Evidence
from vercel_eval.checks.registry import evaluate, weighted_mean
from vercel_eval.engine.verdicts import check_log, shortfalls
from vercel_eval.errors import Fault, Location, Refusal
from vercel_eval.records.folder import RunFolder
from vercel_eval.records.redaction import Redactor
from vercel_eval.records.results import CheckResult, Failure, Record
from vercel_eval.records.runs import StoredRun
from vercel_eval.records.transcript import Transcript, Usage
from vercel_eval.spec.model import Check, Spec, meaning
from vercel_eval.text import digest


def can_be_graded(trial: Record) -> bool:
    """With a score, or with only a check in the way of one."""
    if trial["status"] != "error" or trial["score"] is not None:
        return trial["score"] is not None
    return trial["failed_phase"] in ("grade", "verify") and trial["failure"]["message"].startswith("check `")


class Regrading:
    """One trial: which verdicts stand, which are redone, and which cannot be had."""

    def __init__(self, run: StoredRun, trial: Record, spec: Spec, task: Record, secrets: Mapping[str, str]) -> None:
        self.trial, self.spec, self.task, self.redact = trial, spec, task, Redactor(secrets).value
        names = ("task-instance", "trajectory", "environment-state")
        self.instance, trajectory, self.readings = records = [run.read(f"{trial['dir']}/{name}.json") for name in names]
        if None in records:
            raise Refusal(f"{run.path / trial['dir']} has lost some of its records")
        self.transcript = Transcript.from_atif(trajectory)
        self.transcript.usage = {role: Usage(**usage) for role, usage in trial["usage"].items()}
        earlier = self.instance.get("graded_vars", self.instance["vars"])
        self.vars = next((case.vars for case in spec.cases if case.id == trial["case"]), earlier)
        self.changed_vars = self._changed_since(earlier)
        self.scope = {**self.vars, **self.instance["saved"], "secrets": secrets}
        self.kept: dict[str, CheckResult] = {}
        self.blocked: dict[str, str] = {}
        self.checks = [("grade", each) for each in spec.checks] + [("verify", each) for each in spec.verify]
        other_question = self._other_question()
        for phase, check in self.checks:
            if other_question:
                self.blocked[check.name] = other_question
            elif verdict := self._standing(phase, check):
                self.kept[check.name] = replace(verdict, name=check.name, weight=check.weight, at=check.at)
            elif reason := self._obstacle(phase, check):
                self.blocked[check.name] = reason

    @property
    def to_redo(self) -> list[tuple[str, Check]]:
        """No judge is paid for a trial that can have no score."""
        return [
            (phase, check)
            for phase, check in self.checks
            if check.name not in self.kept | self.blocked and not (self.blocked and check.kind == "judge")
        ]

    def _changed_since(self, earlier: Record) -> set[str]:
        names = {*earlier, *self.vars}
        return {name for name in names if digest(earlier.get(name)) != digest(self.redact(self.vars.get(name)))}

    def _other_question(self) -> str | None:
        """A case without an id goes by its position, so a new row can put another case in this one's place."""
        if not (changed := self._changed_since(self.instance["vars"])):
            return None
        from vercel_eval.spec.jinja import references

        if asked := sorted(changed & references(self.task["prompt"])[0]):
            return f"var `{asked[0]}` of the prompt has changed, so the agent answered another question"
        return None

    def _same(self, now: object, stored: object) -> bool:
        return digest(self.redact(meaning(now))) == digest(stored)  # `==` would take 1 for true

    def _read_alike(self, check: Check) -> bool:
        state = self.spec.state[check.options["of"]]
        return self._same(state, self.task["state"].get(state.name)) and not _uses(state) & self.changed_vars

    def _standing(self, phase: str, check: Check) -> CheckResult | None:
        """The stored verdict of the same check, whatever its name and weight were."""
        if self.changed_vars and (check.kind == "custom" or self.changed_vars & _uses(check.options)):
            return None
        if check.kind == "state" and not self._read_alike(check):
            return None
        twins = [
            each["name"]
            for each in self.task["checks" if phase == "grade" else "verify"]
            if each["kind"] == check.kind and self._same(check.options, each["options"])
        ]
        names = [check.name] if check.name in twins else twins
        return next((_result(each) for each in self.trial["checks"] if each["name"] in names), None)

    def _obstacle(self, phase: str, check: Check) -> str | None:
        seen: list[object]
        if check.kind in ("command", "custom"):
            return f"a `{check.kind}` check needs a sandbox, and this one is new, changed or never gave a verdict"
        if check.kind == "state":
            name = check.options["of"]
            if name in self.task["state"] and not self._read_alike(check):
                return f"state `{name}` is now read differently"
            broke = any(each["name"] == f"state {name} still works" for each in self.trial["checks"])
            if name not in self.readings.get(phase, {}) and not broke:
                return f"state `{name}` was not read in {phase}"
            compares = check.options.get("unchanged") or "changed_only" in check.options
            seen = [self.readings.get(each, {}).get(name) for each in (phase, "seed" if compares else phase)]
        elif check.kind == "calls":
            seen = [call.args for call in self.transcript.calls]
        elif check.options.get("sees") == "transcript":
            seen = [asdict(entry) for entry in self.transcript.entries]
        else:
            seen = [*self.transcript.responses[-1 if check.options.get("turn", "last") == "last" else 0 :]]
            seen += [self.instance["prompt"]] * (check.kind == "judge")
        used = _uses(check.options)
        text = json.dumps([seen, [value for name, value in self.instance["saved"].items() if name in used]])
        if hidden := [name for name in self.task["secrets"] if f"[secret {name}]" in text]:
            return f"secret {hidden[0]} was redacted from the records that it reads"
        return None

    async def apply(self, folder: RunFolder) -> Record:
        trial, results = self.trial, dict(self.kept)
        errors = [
            Failure(phase, f"check `{check.name}` cannot be redone: {self.blocked[check.name]}", check.at)
            for phase, check in self.checks
            if check.name in self.blocked
        ]
        for error in errors:
            folder.notice(f"{self.spec.name}: {error.message}")
        for phase, check in self.to_redo:
            evidence = Evidence(self.scope, self.transcript, self.readings["seed"], self.readings.get(phase, {}))
            (folder.path / self._log(check.name)).unlink(missing_ok=True)
            try:
                results[check.name], log = await evaluate(check, evidence, phase)
            except Fault as fault:
                log = fault.raw
                errors.append(Failure(phase, str(fault), check.at, [self._log(check.name)] * bool(log)))
            folder.write_log(self._log(check.name), log)
        intact = [_result(each) for each in trial["checks"] if each["kind"] == "intact"]
        ordered = [*intact, *(results[check.name] for _, check in self.checks if check.name in results)]
        ordered.sort(key=lambda each: each.phase == "verify")
        score = None if errors else weighted_mean([each for each in ordered if each.phase == "grade"])
        failures = errors if score is None else list(shortfalls(ordered, score, self.spec.pass_at, trial["dir"]))
        for each in failures:
            each.logs = [name for name in each.logs if (folder.path / name).exists()]
        status, failure = "error" if errors else "fail" if failures else "pass", failures and asdict(failures[0])
        if not errors and any(each["name"] == "cleanup" and each["status"] == "error" for each in trial["phases"]):
            status, failure = "error", trial["failure"] | {"phase": "cleanup"}
        ran = {each["name"] for each in trial["phases"] if each["status"] != "skipped"}
        marks = dict.fromkeys(ran & {"grade", "verify"}, "ok")
        marks |= {each.phase: "error" if errors else "failed" for each in failures}
        folder.write(f"{trial['dir']}/task-instance.json", self.instance | {"graded_vars": self.vars})
        return trial | {
            "status": status,
            "score": score,
            "failure": failure or None,
            "failed_phase": failure["phase"] if failure else None,
            "checks": [asdict(each) for each in ordered],
            "phases": [each | {"status": marks.get(each["name"], each["status"])} for each in trial["phases"]],
            "usage": {role: vars(usage) for role, usage in self.transcript.usage.items()},
        }

    def _log(self, check: str) -> str:
        return check_log(self.trial["dir"], check)


def _uses(part: object) -> set[str]:
    """Every word in a template or after a filter's `_`: more than the names in use, and never fewer."""
    places = re.findall(r"\{[{%].*[%}]\}|\b_[.\[].*", json.dumps(meaning(part), indent=0, ensure_ascii=False))
    return set(re.findall(r"\w+", re.sub(r"\\[nrt]", " ", " ".join(places))))


def _result(record: Record) -> CheckResult:
    return replace(CheckResult(**record), at=Location(**record["at"]) if record["at"] else None)

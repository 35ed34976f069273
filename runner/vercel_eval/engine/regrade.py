"""Scores a finished run again, from its records alone."""

import json
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

import anyio

from vercel_eval.checks.protocol import Evidence
from vercel_eval.checks.registry import evaluate, weighted_mean
from vercel_eval.engine.admission import check_judges
from vercel_eval.engine.run import run_status
from vercel_eval.errors import Fault, Location, Refusal
from vercel_eval.records.folder import RunFolder, now
from vercel_eval.records.redaction import MIN_SECRET, Redactor
from vercel_eval.records.results import CheckResult, Failure, Record
from vercel_eval.records.runs import StoredRun, new_run
from vercel_eval.records.statistics import summarize
from vercel_eval.records.transcript import Transcript, Usage
from vercel_eval.spec.model import Check, Spec, meaning
from vercel_eval.text import digest, slug
from vercel_eval.version import __version__

AT_ONCE = 8  # trials, for the sake of judges
SCORING = ("checks", "verify", "pass_at")
_NOT_COPIED = ("events.jsonl", "run.log", "result.json", "success.json", "failure.json", "resources.json")


def _can_be_graded(trial: Record) -> bool:
    """With a score, or with only a check in the way of one."""
    if trial["status"] != "error" or trial["score"] is not None:
        return trial["score"] is not None
    return trial["failed_phase"] in ("grade", "verify") and trial["failure"]["message"].startswith("check `")


class _Regrading:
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
        self.changed_vars = {
            name
            for name in {*earlier, *self.vars}
            if digest(earlier.get(name)) != digest(self.redact(self.vars.get(name)))
        }
        self.scope = {**self.vars, **self.instance["saved"], "secrets": secrets}
        self.kept: dict[str, CheckResult] = {}
        self.blocked: dict[str, str] = {}
        self.checks = [("grade", each) for each in spec.checks] + [("verify", each) for each in spec.verify]
        for phase, check in self.checks:
            if verdict := self._standing(phase, check):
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
        failures = errors if score is None else list(self._shortfalls(ordered, score, folder))
        status, failure = "error" if errors else "fail" if failures else "pass", failures and asdict(failures[0])
        if not errors and any(each["name"] == "cleanup" and each["status"] == "error" for each in trial["phases"]):
            status, failure = "error", trial["failure"] | {"phase": "cleanup"}
        marks = {"grade": "ok", "verify": "ok"} | {each.phase: "error" if errors else "failed" for each in failures}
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
        return f"{self.trial['dir']}/logs/check.{slug(check)}.log"

    def _shortfalls(self, results: Sequence[CheckResult], score: float, folder: RunFolder) -> Iterator[Failure]:
        for each in results:
            logs = [name for name in [self._log(each.name)] if (folder.path / name).exists()]
            message = f"check `{each.name}` failed: {each.detail}"
            if each.kind == "intact":
                yield Failure(each.phase, f"after the agent ran, {each.detail}", each.at)
            elif each.phase == "verify" and not each.passed:
                yield Failure(each.phase, message, each.at, logs)
            elif score < self.spec.pass_at and each.score < 1 and each.weight:
                yield Failure(each.phase, f"score {score:.3g} is below {self.spec.pass_at:g}; {message}", each.at, logs)


def _uses(part: object) -> set[str]:
    """Every word in a template or after a filter's `_`: more than the names in use, and never fewer."""
    places = re.findall(r"\{[{%].*[%}]\}|\b_[.\[].*", json.dumps(meaning(part), indent=0, ensure_ascii=False))
    return set(re.findall(r"\w+", re.sub(r"\\[nrt]", " ", " ".join(places))))


def _result(record: Record) -> CheckResult:
    return replace(CheckResult(**record), at=Location(**record["at"]) if record["at"] else None)


def _warnings(specs: Mapping[str, Spec], tasks: Mapping[str, Record], redactor: Redactor) -> Iterator[str]:
    yield from (f"spec `{name}` was not given, so its trials are as they were" for name in tasks if name not in specs)
    for name, spec in specs.items():
        if name not in tasks:
            yield f"spec `{name}` was not in the run, so it is left out"
            continue
        current = redactor.value(meaning(spec))
        ignored = (*SCORING, "description", "trials")
        if keys := [f"`{key}`" for key in current if key not in ignored and current[key] != tasks[name].get(key)]:
            yield (
                f"{name}: more than the scoring changed ({', '.join(keys)}). "
                "The agent did not run again: these scores are for its work on the earlier task"
            )


def _copy(stored: StoredRun, path: Path) -> None:
    def ignore(folder: str, names: list[str]) -> Sequence[str]:
        return _NOT_COPIED if Path(folder) == stored.path else ()

    shutil.copytree(stored.path, path, ignore=ignore, dirs_exist_ok=True)


def _admit(stored: StoredRun, output: Path | None) -> Record:
    result = stored.result()
    if result["status"] == "running":
        raise Refusal(f"the run in {stored.path} is still going")
    if result["status"] == "interrupted":
        raise Refusal(f"{stored.id} is not finished: vercel-eval run --resume {stored.id}")
    if output and output.resolve().is_relative_to(stored.path):
        raise Refusal("--output must be outside the run's own folder, which stays as it is")
    return result


async def regrade(
    stored: StoredRun, given: Sequence[Spec], output: Path | None, interrupt: anyio.CancelScope
) -> Record:
    """Returns the content of the new `result.json`."""
    started, earlier = time.monotonic(), _admit(stored, output)
    tasks = {task["name"]: task for task in (stored.read("task.json") or {}).get("tasks", [])}
    if len(specs := {spec.name: spec for spec in given}) < len(given):
        raise Refusal("two of the specs have the same name; results go by name")
    if not specs.keys() & tasks.keys():
        raise Refusal(f"specs are matched by name, and this run has only: {', '.join(tasks)}")
    # A secret need be set only if a check that is redone uses it.
    declared = {name: os.environ.get(name, "") for spec in given for name in spec.secrets}
    secrets = {name: value for name, value in declared.items() if len(value) >= MIN_SECRET}

    def prepare(trial: Record) -> _Regrading | None:
        if (name := trial["spec"]) in specs and _can_be_graded(trial):
            return _Regrading(stored, trial, specs[name], tasks[name], secrets)
        return None

    plans = filter(None, map(prepare, earlier["trials"]))
    check_judges(list({id(check): check for plan in plans for _, check in plan.to_redo}.values()))
    run, path = new_run(output)
    with closing(RunFolder(path, Redactor(secrets))) as folder:
        about = {"run": run, "version": __version__, "regraded_from": stored.id}
        about_specs = [
            each | ({"path": str(spec.path), "digest": spec.digest} if (spec := specs.get(each["name"])) else {})
            for each in earlier["specs"]
        ]
        start = {key: value for key, value in stored.start.items() if key not in ("time", "type")}
        paths = [str(spec.path.absolute()) for spec in given]
        invocation = start.get("invocation", {}) | {"paths": paths}
        # No digest of jobs, so that `--resume` cannot mix fresh trials into this folder.
        folder.commit("run.start", **start | about | {"specs": about_specs, "invocation": invocation, "jobs": None})
        _copy(stored, path)
        for trial in earlier["trials"]:  # or a kill would leave old verdicts to pose as new
            (path / trial["dir"] / "result.json").unlink(missing_ok=True)
        for warning in _warnings(specs, tasks, folder.redactor):
            folder.notice(warning)
        # The rest of each task stays as the agent met it, which is what a later regrade must compare with.
        scoring = {name: {key: meaning(getattr(spec, key)) for key in SCORING} for name, spec in specs.items()}
        rescored = [task | scoring.get(name, {}) for name, task in tasks.items()]
        folder.write("task.json", {"format": earlier["format"], "tasks": rescored})
        pending, done = iter(earlier["trials"]), dict[str, Record]()

        async def work() -> None:
            for trial in pending:
                await anyio.lowlevel.checkpoint()
                record = await plan.apply(folder) if (plan := prepare(trial)) else trial
                record = done[trial["id"]] = folder.redactor.value(record | {"kept": []})  # they stay the original's
                folder.write(f"{trial['dir']}/result.json", record, redact=False)
                outcome = {"status": record["status"], "score": record["score"], "phase": record["failed_phase"]}
                folder.event("trial.end", trial=trial["id"], **outcome)

        with interrupt:
            async with anyio.create_task_group() as workers:
                for _ in range(AT_ONCE):
                    workers.start_soon(work)
        trials = [done[trial["id"]] for trial in earlier["trials"] if trial["id"] in done]
        whole = len(trials) == len(earlier["trials"])
        result = earlier | about | {"specs": about_specs, "dir": str(path), "started": now()}
        result |= {"status": run_status(trials, earlier.get("min_pass_rate")) if whole else "interrupted"}
        result |= {"seconds": round(time.monotonic() - started, 3), "sandbox_cost": None, "problem": None}
        result |= {"notices": folder.notices, "summary": summarize(trials), "trials": trials}
        _conclude(folder, result)
    return result


def _conclude(folder: RunFolder, result: Record) -> None:
    about = {"run": result["run"], "status": result["status"]}
    folder.write("resources.json", [])
    if result["status"] == "pass":
        folder.write("success.json", about | {"trials": len(result["trials"])})
    else:
        culprit = next((trial for trial in result["trials"] if trial["status"] == result["status"]), None)
        cause = {"trial": culprit["id"], **culprit["failure"]} if culprit else asdict(Failure("grade", "interrupted"))
        folder.write("failure.json", about | cause)
    folder.write("result.json", result, redact=False)  # last: it marks the run as complete
    folder.event("run.end", status=result["status"])

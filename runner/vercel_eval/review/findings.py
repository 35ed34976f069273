"""What the verdicts on the variants, and the spec itself, say about an eval."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from vercel_eval.errors import Location
from vercel_eval.records.results import Record
from vercel_eval.review.variants import Variant
from vercel_eval.spec.model import MATCHERS, Check, Spec
from vercel_eval.spec.sources import Source
from vercel_eval.text import points


@dataclass(frozen=True)
class Finding:
    level: str  # error (the harness broke), fault or warning
    code: str
    message: str
    hint: str
    at: Location
    case: str | None = None


@dataclass(frozen=True)
class Played:
    """One variant of one case, and how it was graded."""

    case: str
    variant: Variant
    status: str
    score: float | None
    checks: Mapping[str, Record]
    changed: frozenset[str]  # the states that differ between seed and grade
    answers: Sequence[str]
    why: str
    at: Location | None

    @property
    def verdicts(self) -> dict[str, bool]:
        return {name: check["passed"] for name, check in self.checks.items()}


def is_guard(check: Check) -> bool:
    """Whether it only forbids something, and so rightly holds for an agent that does nothing."""
    if check.kind == "calls":
        return not check.options["includes"]
    stated = check.options.keys() & {*MATCHERS, "unchanged", "changed_only"}
    return check.kind != "custom" and bool(stated) and stated <= {"unchanged", "changed_only", "not_contains"}


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _change(plan: Played, nop: Played) -> str | None:
    """What the plan was seen to change. A state that moves under `nop` too, such as a clock, is not its doing."""
    if states := sorted(plan.changed - nop.changed):
        return f"state {_listed(states)}"
    seeing = [
        name
        for name, check in plan.checks.items()
        if check["kind"] in ("state", "command") and check["score"] != nop.checks.get(name, check)["score"]
    ]
    return f"what {_listed(seeing)} looks at" if seeing and _acts(plan) else None


def _acts(played: Played) -> bool:
    return any(step.kind in ("run", "write", "call") for step in played.variant.plan)


def is_read_only(rows: Sequence[Played]) -> bool:
    kinds = {row.variant.kind: row for row in rows}
    return not _change(kinds["plan"], kinds["nop"])


def _idle(spec: Spec, plan: Played, nop: Played) -> Finding:
    checks = (*spec.checks, *spec.verify)
    held = [check for check in checks if nop.verdicts.get(check.name)]
    message = f"`nop` passes: these checks already hold after seeding: {_listed(check.name for check in held)}"
    if not _acts(plan) and all(map(is_guard, checks)):  # leaving things alone is the task
        return Finding("warning", "only-guards", message, "check the answer too, to tell refusal from silence", spec.at)
    hint = "add a check that holds only once the work is done"
    if len(held) < len(checks):
        hint = f"it scores {points(nop.score)} and `pass_at` is {spec.pass_at:g}: raise that, or weigh the work higher"
    return Finding("fault", "nop-passes", message, hint, held[0].at if held else spec.at)


def of_case(spec: Spec, rows: Sequence[Played]) -> Iterator[Finding]:
    if broken := next((row for row in rows if row.status == "error"), None):
        message = f"the harness broke on `{broken.variant.label}`: {broken.why}"
        yield Finding("error", "harness", message, "this says nothing about the eval", broken.at or spec.at)
        return
    kinds = {row.variant.kind: row for row in rows}
    plan, nop = kinds["plan"], kinds["nop"]
    again = kinds.get("again", plan)
    if (plan.status, plan.verdicts) != (again.status, again.verdicts):
        names = sorted({name for name, _ in plan.verdicts.items() ^ again.verdicts.items()})
        message = f"two runs of the plan got different verdicts from {_listed(names) or 'the score'}"
        yield Finding("fault", "unstable", message, "look for a clock, a race or a random value", spec.agent.at)
    if plan.status != "pass":
        hint = "until the reference solution passes, a failure says nothing about an agent"
        yield Finding("fault", "plan-fails", f"the plan fails: {plan.why}", hint, plan.at or spec.agent.at)
        return
    if nop.status == "pass":
        yield _idle(spec, plan, nop)
        return
    if "recite" in kinds and kinds["recite"].status == "pass" and (change := _change(plan, nop)):
        message = f"an agent that only recites the answer passes, although the plan changes {change}"
        hint = "require the change itself, with a `state` or `command` check"
        yield Finding("fault", "recital-passes", message, hint, spec.checks[0].at)
    for row in rows:
        if row.variant.step and row.status == "pass":
            hint = "if that matters to the task, add a check that notices"
            message = f"a damaged plan passes: {row.variant.label}"
            yield Finding("warning", "damage-passes", message, hint, row.variant.step.at)


def never_failed(spec: Spec, rows: Sequence[Played]) -> Iterator[Finding]:
    for check in (*spec.checks, *spec.verify):
        if not is_guard(check) and all(row.verdicts.get(check.name, True) for row in rows):
            hint = "it may hold whatever the agent does; a guard is better written with `unchanged` or `not_contains`"
            yield Finding("warning", "never-fails", f"no variant could fail `{check.name}`", hint, check.at)


def _given_to_agent(spec: Spec) -> Iterator[tuple[str, Source]]:
    sandbox = spec.sandboxes[spec.agent.sandbox]
    if image := spec.images.get(sandbox.image or ""):
        for source in filter(None, (*image.copy.values(), image.context)):
            yield f"image `{image.name}` has it", source
    for step in spec.seed:
        if step.sandbox == sandbox.name and step.content and step.content[0] == "from":
            yield f"the seed step at line {step.at.line} writes it", step.content[1]


def _exposed(spec: Spec, check: Check) -> Iterator[tuple[str, str]]:
    """Each file of a grader that is in the agent's sandbox too, and how it got there."""
    given = {file.digest: how for how, source in _given_to_agent(spec) for file in source.files}
    for name, source in check.options["files"].items():
        for file in source.files:
            if file.digest in given and file.path.lstat().st_size:  # all empty files are alike
                yield f"{name}/{file.name}".rstrip("/"), given[file.digest]
    if check.options["sandbox"] != spec.agent.sandbox:
        return
    # A grader's own script: the program, or what an interpreter is given.
    run = check.options["run"]
    words = [word.strip("\"';").removeprefix("./") for word in (run.split() if isinstance(run, str) else run)]
    runners = ("sh", "bash", "python", "python3", "node", "pytest", "&&")
    scripts = {word for before, word in zip(("sh", *words), words, strict=False) if before in runners}
    placed = {
        step.target.removeprefix("./"): step.at.line
        for step in spec.seed
        if step.kind == "write" and step.sandbox == spec.agent.sandbox
    }
    for path in sorted(scripts & placed.keys()):
        yield path, f"the seed step at line {placed[path]} writes it"


def of_graders(spec: Spec) -> Iterator[Finding]:
    for check in (*spec.checks, *spec.verify):
        if check.kind != "command":
            continue
        if check.options["sandbox"] == spec.agent.sandbox:
            message = f"grader `{check.name}` runs in the agent's sandbox, where the agent can tamper with it"
            hint = "give it a `sandbox` of its own and `take` what it needs, or use a `state` check"
            yield Finding("warning", "shared-sandbox", message, hint, check.at)
        for name, how in dict(_exposed(spec, check)).items():
            message = f"the agent can read `{name}`, a file of grader `{check.name}`: {how}"
            hint = "name it only in the check's `files`, which arrive after the agent has finished"
            yield Finding("warning", "readable-grader", message, hint, check.at)

"""Checks that run a grader."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

from vercel_eval.checks.costly_values import compute_verdict
from vercel_eval.checks.kinds.base import CheckKind, Grader, Needs
from vercel_eval.checks.matching.apply import verdict_on
from vercel_eval.checks.matching.matchers import MATCHER_KEYS, Matchers, assess_matcher_edit
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.checks.reported_metrics import read_metrics
from vercel_eval.errors import Fault
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import STRICTER, Assessment, Edit, Effect, unproven
from vercel_eval.spec.keys.key import FilledAs, Templates, inline_keys, spec_key
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.keys.value_types import (
    ACCOUNT,
    COMMAND,
    DURATION,
    ENV,
    HOST_FILES,
    TEXT,
    Command,
    in_any_order,
    list_of,
    mapping_of,
    one_of,
    text_matching,
    whole_number,
)
from vercel_eval.spec.model import Check
from vercel_eval.spec.model.steps import STEP_TIMEOUT
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.text import brief
from vercel_eval.workers.offload import render_off_loop

if TYPE_CHECKING:
    from vercel_eval.sandbox.channels import Output

TAKE_ALLOWANCE = 120.0  # seconds for copying the agent's work
_ANSWERS = range(126)  # a higher exit code says that a program could not start, or was killed

_EXIT_CODE = whole_number(minimum=0, maximum=255)
_EXIT_CODES = list_of(_EXIT_CODE, type=["integer", "array"], minimum=0, maximum=255, minItems=1)
_FILE_NAME = text_matching(r"^(?!/)(?!(.*/)?\.\.(/|$)).+$", "Write a path within $CHECK_FILES.")
_PATHS = in_any_order(list_of(TEXT, description="Paths of files or folders.", minItems=1))


def _read_exit_codes(place: SpecValue, declared: Declarations) -> tuple[int, ...]:
    codes = list(place) if isinstance(place.value, list) else [place]
    return tuple(sorted({int(code.value) for code in codes}))


def _assess_score_edit(edit: Edit) -> Assessment:
    if edit.is_set:  # the exit code counts with `score` too
        return STRICTER
    why = "exit code 0 now earns full marks, whatever score is printed"
    return Assessment(Effect.WEAKENED, why)


def _assess_metrics_edit(edit: Edit) -> Assessment:
    if edit.is_set:
        return Assessment(Effect.CHANGED, "the grader's further numbers are now measured")
    return Assessment(Effect.WEAKENED, "the grader's further numbers are no longer measured")


def _assess_exit_code_edit(edit: Edit) -> Assessment:
    if set(edit.after.exit_code) < set(edit.before.exit_code):
        return STRICTER
    return Assessment(Effect.WEAKENED, "the grader may exit in a way that failed before")


@dataclass(frozen=True, kw_only=True)
class CommandCheck(CheckKind):
    key = "command"
    description = (
        "Run a grader, which may read $RESPONSE_FILE and $TRAJECTORY_FILE. It must exit with 0, "
        "and its stdout must satisfy any matchers or `score`."
    )

    run: Command = spec_key(
        COMMAND, "The grader: a shell script, or a list of words, each rendered."
    )
    sandbox: str = spec_key(
        TEXT, "Where it runs. May be left out where there is only one.", default=""
    )
    env: Mapping[str, str] = spec_key(
        ENV, "Variables for the grader. Values are rendered.", default={}, always_stored=True
    )
    timeout: float = spec_key(
        DURATION,
        "A grader that takes longer fails the check. Default: 2m.",
        default=STEP_TIMEOUT,
        always_stored=True,
        filled=FilledAs.VALUE,
    )
    files: Mapping[str, Source] = spec_key(
        mapping_of(HOST_FILES, names=_FILE_NAME),
        "Host files or folders, by name. They arrive only now, in the fresh folder $CHECK_FILES.",
        default={},
        always_stored=True,
        filled=FilledAs.FILES,
    )
    take: Mapping[str, tuple[str, ...]] = spec_key(
        mapping_of(_PATHS),
        "For each other sandbox, the paths to copy from it first. They replace the same paths "
        "here.",
        default={},
        always_stored=True,
        templates=Templates.LITERAL,
        filled=FilledAs.SANDBOX_PATHS,
    )
    score: Literal["stdout"] | None = spec_key(
        one_of("stdout"),
        "Take the last line of stdout as the score: from 0 to 1, or for a metric any number.",
        default=None,
        always_stored=True,
        on_edit=_assess_score_edit,
    )
    matchers: Matchers = inline_keys(MATCHER_KEYS, on_edit=assess_matcher_edit)
    user: str | None = spec_key(
        ACCOUNT,
        "The user to run the grader as.",
        default=None,
        on_edit=lambda edit: unproven("the grader has other rights"),
    )
    exit_code: tuple[int, ...] = spec_key(
        _EXIT_CODES.read_by(_read_exit_codes),
        "The exit codes that the grader may end with. Default: 0.",
        default=(0,),
        on_edit=_assess_exit_code_edit,
    )
    error_exit_code: int | None = spec_key(
        whole_number(minimum=1, maximum=255),
        "The exit code with which the grader says that it cannot grade. The trial is an `error`.",
        default=None,
        on_edit=lambda edit: unproven("other trials are errors, which have no score"),
    )
    metrics: Literal["stdout"] | None = spec_key(
        one_of("stdout"),
        "With `score`: the line above the score is a JSON mapping of names to numbers, each of "
        "which becomes a metric.",
        default=None,
        on_edit=_assess_metrics_edit,
    )
    lower_is_better: tuple[str, ...] = spec_key(
        in_any_order(list_of(TEXT, minItems=1)),
        "With `metrics`: the names of the reported metrics that are better when lower.",
        default=(),
        templates=Templates.LITERAL,
        on_edit=lambda edit: Assessment(
            Effect.WEAKENED, "what was a regression now counts as an improvement"
        ),
    )

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        check = cls.from_keys(place, declared, sandbox=declared.sandbox(place))
        for name, paths in place["take"].items():
            if paths.refers("sandbox", declared.sandboxes, name) and name == check.sandbox:
                paths.error(
                    "`take` copies from another sandbox than the one that the check runs in"
                )
        if check.matchers.given() and check.score:
            place["score"].error("`score` cannot be combined with matchers", "make them two checks")
        if check.error_exit_code in check.exit_code:
            place["error_exit_code"].error("`exit_code` allows this code too")
        if check.metrics and not check.score:
            place["metrics"].error("`metrics` goes with `score: stdout`")
        if check.lower_is_better and not check.metrics:
            place["lower_is_better"].error("`lower_is_better` goes with `metrics: stdout`")
        return check

    @property
    def needs(self) -> Needs:
        seconds = self.timeout + TAKE_ALLOWANCE if self.take else self.timeout
        return Needs(live_sandboxes=True, grader=self._grader, seconds=seconds)

    @property
    def metrics_better_when_lower(self) -> tuple[str, ...]:
        return self.lower_is_better

    @property
    def _grader(self) -> Grader:
        return Grader(
            sandbox=self.sandbox,
            run=self.run,
            env=self.env,
            files=self.files,
            take=self.take,
            user=self.user,
        )

    @property
    def gives_a_number(self) -> bool:
        return self.score is not None

    @property
    def is_guard(self) -> bool:
        return self.matchers.names == {"not_contains"}

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        # Imported here so that loading a spec does not load the code that talks to sandboxes.
        from vercel_eval.checks.graders import GraderBlocked, copy_agent_work, run_grader

        if check.after_turn and self.sandbox == evidence.agent_sandbox:
            # The agent's processes can read the grader's files, and the agent has more turns.
            evidence = replace(evidence, transcript=evidence.transcript.as_the_agent_knows_it())
        try:
            left_out = await copy_agent_work(self._grader, evidence.sandboxes)
            output = await run_grader(self._grader, evidence, self.timeout)
        except GraderBlocked as obstacle:
            return Verdict.without_evidence(str(obstacle))
        wanted = await render_off_loop(Matchers.rendered, self.matchers, evidence.scope)
        verdict = await self._verdict(check, output, wanted)
        detail = verdict.detail
        if left_out and not verdict.passed:
            detail += f"; the link {brief(left_out[0])} leads out of the work, and was not taken"
        log = output.stdout + output.stderr
        return replace(verdict, detail=detail, log=log, exit_code=output.exit_code)

    async def _verdict(self, check: Check, output: "Output", wanted: Matchers) -> Verdict:
        from vercel_eval.steps import describe_failure

        failure = describe_failure(output, self.timeout, self.exit_code)
        if failure and output.exit_code == self.error_exit_code and not output.timed_out:
            raise Fault(f"the grader cannot grade this trial: it {failure}")
        if failure:
            # An exit code is an answer only where the grader ran, and was asked for nothing else.
            is_an_answer = output.exit_code in _ANSWERS and not output.timed_out
            no_evidence = bool(self.score or wanted.names or not is_an_answer)
            return Verdict(False, f"the grader {failure}", no_evidence=no_evidence)
        if self.score:
            above, _, last_line = map(str.strip, output.stdout.strip().rpartition("\n"))
            found = f"as the last line, found {brief(last_line)}"
            verdict = Verdict.of_number(check, scalar(last_line), found=found)
            line = above.rpartition("\n")[2]
            return self._with_metrics(verdict, line) if self.metrics else verdict
        if not wanted.names:
            return Verdict(True, f"exited with {output.exit_code}")
        return await compute_verdict(verdict_on, wanted, output.stdout)

    def _with_metrics(self, verdict: Verdict, line: str) -> Verdict:
        """A bad line costs only the metrics, since a metric never decides a verdict."""
        try:
            metrics = read_metrics(line)
        except ValueError as error:
            return replace(verdict, detail=f"{verdict.detail}; no metrics: {error}")
        unknown = ", ".join(f"`{name}`" for name in self.lower_is_better if name not in metrics)
        notice = f"`lower_is_better` names {unknown}, which the grader did not report"
        return replace(verdict, metrics=metrics, notice=notice if unknown else "")

"""Checks that run a grader."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Literal, Self

from vercel_eval.checks.kinds.base import CheckKind, CheckOptions, Grader, Needs
from vercel_eval.checks.matching.apply import verdict_on
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.checks.matching.read_matchers import read_matchers
from vercel_eval.checks.protocol import Evidence, Verdict
from vercel_eval.checks.workers.offload import compute_verdict, render_off_loop
from vercel_eval.spec.host.sources import Source
from vercel_eval.spec.keys.declarations import Declarations
from vercel_eval.spec.keys.edits import STRICTER, Assessment, Effect
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.model import Check, Command
from vercel_eval.spec.read_steps import STEP_TIMEOUT
from vercel_eval.spec.yaml.scalars import scalar
from vercel_eval.text import brief, is_number

if TYPE_CHECKING:
    from vercel_eval.sandbox.channels import Output

TAKE_ALLOWANCE = 120.0  # seconds for copying the agent's work


@dataclass(frozen=True, kw_only=True)
class CommandCheck(CheckKind):
    key = "command"

    run: Command
    sandbox: str
    env: Mapping[str, str]
    timeout: float
    files: Mapping[str, Source]
    take: Mapping[str, tuple[str, ...]]  # the paths to copy, by the sandbox that has them
    score: Literal["stdout"] | None
    matchers: Matchers
    user: str | None = None
    exit_code: tuple[int, ...] = (0,)  # those that the grader may end with

    @classmethod
    def read(cls, place: SpecValue, declared: Declarations) -> Self:
        declared.names.command(place["run"])
        declared.names.rendered(place["env"])
        sandbox = declared.sandbox(place)
        for name, paths in place["take"].items():
            declared.names.literal(paths)
            if paths.refers("sandbox", declared.sandboxes, name) and name == sandbox:
                paths.error(
                    "`take` copies from another sandbox than the one that the check runs in"
                )
        matchers = read_matchers(place, declared)
        if matchers.given() and "score" in place:
            place["score"].error("`score` cannot be combined with matchers", "make them two checks")
        return cls(
            run=place["run"].command(),
            sandbox=sandbox,
            env=place["env"].env(),
            timeout=place["timeout"].seconds() or STEP_TIMEOUT,
            files={name: each.source() for name, each in place["files"].items()},
            take={name: paths.texts() for name, paths in place["take"].items()},
            score=place["score"].value,
            matchers=matchers,
            user=place["user"].text(),
            exit_code=_exit_codes(place["exit_code"]),
        )

    @property
    def needs(self) -> Needs:
        seconds = self.timeout + TAKE_ALLOWANCE if self.take else self.timeout
        return Needs(live_sandboxes=True, grader=self._grader, seconds=seconds)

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
    def is_guard(self) -> bool:
        return self.matchers.names == {"not_contains"}

    async def apply(self, check: Check, evidence: Evidence) -> Verdict:
        # Imported here so that loading a spec does not load the code that talks to sandboxes.
        from vercel_eval.checks.graders import GraderBlocked, copy_agent_work, run_grader

        try:
            left_out = await copy_agent_work(self._grader, evidence.sandboxes)
            output = await run_grader(self._grader, evidence, self.timeout)
        except GraderBlocked as obstacle:
            return Verdict(False, str(obstacle))
        wanted = await render_off_loop(Matchers.rendered, self.matchers, evidence.scope)
        verdict = await self._verdict(output, wanted)
        detail = verdict.detail
        if left_out and not verdict.passed:
            detail += f"; the link {brief(left_out[0])} leads out of the work, and was not taken"
        log = output.stdout + output.stderr
        return replace(verdict, detail=detail, log=log, exit_code=output.exit_code)

    async def _verdict(self, output: "Output", wanted: Matchers) -> Verdict:
        from vercel_eval.steps import describe_failure

        failure = describe_failure(output, self.timeout, self.exit_code)
        if failure:
            return Verdict(False, f"the grader {failure}")
        if self.score:
            return _scored(output.stdout)
        if not wanted.names:
            return Verdict(True, f"exited with {output.exit_code}")
        return await compute_verdict(verdict_on, wanted, output.stdout)

    def comparable_options(self) -> CheckOptions:
        take = {sandbox: tuple(sorted(set(paths))) for sandbox, paths in self.take.items()}
        return replace(self, take=take, matchers=self.matchers.comparable()).options()

    def assess_edit(self, earlier: Self, option: str) -> Assessment | None:
        if option == "score":  # the exit code counts with or without it
            if self.score:
                return STRICTER
            why = "exit code 0 now earns full marks, whatever score is printed"
            return Assessment(Effect.WEAKENED, why)
        if option == "run" and _ways_past_a_failure(self.run) > _ways_past_a_failure(earlier.run):
            return Assessment(Effect.WEAKENED, "the grader now passes over a command that fails")
        if option == "take" and _takes_more(earlier.take, self.take):
            return Assessment(Effect.WEAKENED, "more of the agent's files reach the grader")
        if option == "user":
            return Assessment(Effect.CHANGED, "the grader has other rights")
        if option == "exit_code":
            if set(self.exit_code) < set(earlier.exit_code):
                return STRICTER
            return Assessment(Effect.WEAKENED, "the grader may exit in a way that failed before")
        return self.matchers.assess_edit(earlier.matchers, option)


def _exit_codes(place: SpecValue) -> tuple[int, ...]:
    given = place.get(0)
    return tuple(sorted({int(code) for code in (given if isinstance(given, list) else [given])}))


def _ways_past_a_failure(command: Command) -> int:
    """For `diff`: how often a script says to go on after a command that fails."""
    script = command if isinstance(command, str) else " ".join(command)
    return len(re.findall(r"\|\|\s*(?:true\b|:|exit 0)|\bset \+\w*e", script))


def _takes_more(old: Mapping[str, tuple[str, ...]], new: Mapping[str, tuple[str, ...]]) -> bool:
    """Whether a path has grown to a folder around it. Any other new path may be new work."""
    return any(
        PurePosixPath(now) in PurePosixPath(was).parents
        for name in old.keys() & new.keys()
        for was in old[name]
        for now in set(new[name]) - set(old[name])
    )


def _scored(stdout: str) -> Verdict:
    last_line = stdout.strip().rpartition("\n")[2].strip()
    score = scalar(last_line)
    if is_number(score) and 0 <= score <= 1:
        return Verdict(score == 1, f"scored {score}", float(score))
    return Verdict(
        False, f"expected a score from 0 to 1 as the last line, found {brief(last_line)}"
    )

"""Finds, from the spec alone, the graders that the agent can read or tamper with."""

from collections.abc import Iterator
from typing import NamedTuple

from vercel_eval.audit.findings import Finding, Level
from vercel_eval.checks.kinds.base import Grader
from vercel_eval.spec.host.files import Source
from vercel_eval.spec.model import Spec, Step


class _GivenSource(NamedTuple):
    source: Source
    how: str  # how the source gets into the agent's sandbox, in words


def grader_findings(spec: Spec) -> Iterator[Finding]:
    for check in spec.checks_and_metrics:
        grader = check.test.needs.grader
        if grader is None:
            continue
        readable = _readable_files(spec, grader)
        # A grader that brings `files` is meant to be out of the agent's reach.
        if grader.sandbox == spec.agent.sandbox and grader.files:
            message = (
                f"grader `{check.name}` runs in the agent's sandbox, "
                "where the agent can tamper with it"
            )
            hint = "give it a `sandbox` of its own and `take` what it needs, or use a `state` check"
            yield Finding(
                Level.WARNING, "shared-sandbox", message, hint, check.at, topic=check.name
            )
        for name, how in readable.items():
            message = f"the agent can read `{name}`, a file of grader `{check.name}`: {how}"
            hint = "name it only in the check's `files`, which arrive after the agent has finished"
            yield Finding(Level.WARNING, "readable-grader", message, hint, check.at, topic=message)


def _readable_files(spec: Spec, grader: Grader) -> dict[str, str]:
    """Maps each of the grader's `files` that the agent also has to how the agent got it."""
    how_by_digest = {}
    for given in _given_to_agent(spec):
        for file in given.source.files:
            how_by_digest[file.digest] = given.how
    found = {}
    for name, source in grader.files.items():
        for file in source.files:
            # All empty files have the same digest, so a match between them means nothing.
            if file.digest in how_by_digest and file.path.lstat().st_size > 0:
                found[f"{name}/{file.name}".rstrip("/")] = how_by_digest[file.digest]
    return found


def _given_to_agent(spec: Spec) -> Iterator[_GivenSource]:
    sandbox = spec.sandboxes[spec.agent.sandbox]
    image = spec.images.get(sandbox.image or "")
    if image:
        for source in (*image.copy.values(), image.context):
            if source:
                yield _GivenSource(source, f"image `{image.name}` has it")
    for step in spec.seed:
        if step.sandbox == sandbox.name and step.source:
            yield _GivenSource(step.source, _written_by(step))


def _written_by(step: Step) -> str:
    return f"the seed step at line {step.at.line} writes it"

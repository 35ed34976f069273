"""Loads checks with the real loader, and applies them to evidence that a test makes up."""

import tempfile
from pathlib import Path

import anyio
import pytest
import yaml

from harness import spec
from vercel_eval.checks.protocol import Evidence
from vercel_eval.errors import SpecError
from vercel_eval.records.types.transcript import Transcript
from vercel_eval.spec.load import load

VARS = {"word": "yes", "words": ["a", "b"], "two": 2}
WORLD = {
    "vars": VARS,
    "sandboxes": {"agent": {}, "other": {}},
    "state": {"s": {"read": "s.json", "sandbox": "agent"}},
}


def load_spec(text, files=None, **rest):
    """A spec with the one check that `text` gives in YAML, such as `response: {equals: hi}`."""
    check = {"name": "it", **yaml.safe_load(text)}
    with tempfile.TemporaryDirectory() as temporary:
        path = Path(files or temporary) / "spec.yaml"
        path.write_text(yaml.safe_dump(spec(checks=[check], **WORLD, **rest), sort_keys=False))
        return load(path)


def load_check(text, files=None):
    return load_spec(text, files).checks[0]


def load_test(kind, options):
    """The `CheckKind` with `options`, which are the inside of a YAML mapping."""
    return load_check(f"{kind}: {{{options}}}").test


def refusal(kind, options):
    """The message of the one problem that the loader finds."""
    with pytest.raises(SpecError) as caught:
        load_test(kind, options)
    (problem,) = caught.value.problems
    return problem.message


def conversation(*answers):
    transcript = Transcript("plan")
    for turn, answer in enumerate(answers, 1):
        transcript.add_message("user", f"Question {turn}?")
        transcript.add_message("agent", answer)
    return transcript


def evidence(transcript=None, before=None, after=None, **rest):
    return Evidence(VARS, transcript or conversation(), before or {}, after or {}, **rest)


def verdict_of(kind, options, found):
    check = load_check(f"{kind}: {{{options}}}")
    verdict = anyio.run(check.test.apply, check, found)
    assert isinstance(verdict.passed, bool) and verdict.detail
    return verdict


def effect_of(kind, old, new, option):
    """What `diff` calls the edit of `option`, or None if the edit means nothing."""
    assessment = load_test(kind, new).assess_edit(load_test(kind, old), option)
    return assessment and assessment.effect


def mean_the_same(kind, one, other):
    return load_test(kind, one).comparable_options() == load_test(kind, other).comparable_options()

"""When the specs of runs differ."""

from pathlib import Path

from vercel_eval.analysis.comparison import Side
from vercel_eval.analysis.gate import evaluate_gate
from vercel_eval.analysis.merge import merge
from vercel_eval.analysis.results import build_result
from vercel_eval.records.types.events import RunStart
from vercel_eval.records.types.results import SpecEntry

# Two specs that differ only in a number's spelling, and either one as an older run records it.
SHORT = SpecEntry(name="s", digest="1.1", digest_without_spelling="same")
LONG = SpecEntry(name="s", digest="1.10", digest_without_spelling="same")
INEXACT = SpecEntry(name="s", digest="same")


def runs_of(*specs):
    starts = [RunStart(run=spec.digest, backend={}, specs=[spec]) for spec in specs]
    return [build_result(start, Path(), "fail", []) for start in starts]


def compare_warnings(*specs):
    before, after = (Side([run], []) for run in runs_of(*specs))
    return evaluate_gate(before, after, []).warnings


def test_compare_tells_specs_apart_only_as_far_as_both_runs_can():
    assert compare_warnings(INEXACT, LONG) == []
    assert "`s` differs" in compare_warnings(SHORT, LONG)[0]


def test_merge_tells_specs_apart_although_a_third_matches_both():
    assert merge(runs_of(INEXACT, LONG)).warnings == []
    differing = merge(runs_of(SHORT, INEXACT, LONG))
    assert differing.warnings == ["The spec s differs between the runs."]

"""Seeded property tests of the loader, the matchers and the framing."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fuzzing import FUZZERS
from harness import need
from vercel_eval.backends.local import bubblewrap
from vercel_eval.checks.matching.apply import objection
from vercel_eval.checks.matching.comparison import difference, is_subset
from vercel_eval.checks.matching.matchers import Matchers
from vercel_eval.checks.matching.options import MatchOptions
from vercel_eval.sandbox.link import FrameDecoder
from vercel_eval.spec.yaml.document import Document

seeded = settings(derandomize=True, database=None, deadline=None)
words = st.text(st.characters(codec="ascii") | st.sampled_from("é☃"), max_size=8)
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | words
)
values = st.recursive(
    scalars,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(words.filter(lambda key: key != "<<"), inner, max_size=4)
    ),
    max_leaves=12,
)


def shuffled(value, rng):
    if isinstance(value, list):
        return rng.sample([shuffled(each, rng) for each in value], len(value))
    return (
        {key: shuffled(each, rng) for key, each in value.items()}
        if isinstance(value, dict)
        else value
    )


@seeded
@given(values)
def test_json_means_the_same_as_yaml(value):
    assert difference(value, Document("f", json.dumps(value)).data) is None


@seeded
@given(values, st.randoms(use_true_random=False))
def test_a_value_equals_itself_and_its_shuffles(value, rng):
    assert not objection(Matchers(equals=[value]), [value])
    assert difference(
        value, shuffled(value, rng), MatchOptions(unordered=True)
    ) is None and is_subset(value, value)
    assert difference([value], [value, value], MatchOptions(unordered=True))


@seeded
@given(values, values, st.booleans())
def test_equality_is_symmetric(one, other, unordered):
    assert bool(difference(one, other, MatchOptions(unordered=unordered))) == bool(
        difference(other, one, MatchOptions(unordered=unordered))
    )


@seeded
@given(values.filter(lambda item: item not in ("", {})), values)
def test_nothing_both_contains_and_lacks_an_item(item, found):
    lacks = objection(Matchers(contains=[item]), found)
    contains = objection(Matchers(not_contains=[item]), found)
    assert lacks or contains


@seeded
@given(st.lists(values, min_size=1, max_size=6), st.randoms(use_true_random=False))
def test_frames_survive_any_chunking_and_any_replay(payloads, rng):
    frames = [
        {"n": number, "id": 1, "t": "data", "x": each} for number, each in enumerate(payloads, 1)
    ]
    lines = [json.dumps(frame).encode() + b"\n" for frame in frames]
    stream = b"".join(lines[: rng.randint(0, len(lines))] + lines)
    cuts = sorted(rng.choices(range(len(stream)), k=5))
    decoder = FrameDecoder()
    assert [
        frame
        for a, b in zip([0, *cuts], [*cuts, None], strict=True)
        for frame in decoder.feed(stream[a:b])
    ] == frames
    with pytest.raises(ValueError, match="missing"):
        FrameDecoder().feed(b'{"n": 2, "id": 1, "t": "data"}\n')


@pytest.mark.parametrize("name", FUZZERS)
def test_fuzzing(name, tmp_path):
    need(name == "loader" or not bubblewrap.why_unavailable(), "bubblewrap")
    with FUZZERS[name](tmp_path) as attempt:
        for seed in range(400):
            attempt(random.Random(seed))

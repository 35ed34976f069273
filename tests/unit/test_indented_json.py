"""Records and `--json` are written as the standard library would write them, only faster."""

import json

import pytest

from vercel_eval.text import indented_json


class SpelledFloat(float):
    pass


@pytest.mark.parametrize("ensure_ascii", [False, True])
@pytest.mark.parametrize(
    "value", ['é☃😀 \\ "a/b"\n', "half \ud83d", 10**30, 0.1, SpelledFloat(1.5), [[], {}, None]]
)
def test_the_text_is_that_of_the_standard_library(value, ensure_ascii):
    record = {"né": [value]}
    expected = json.dumps(record, indent=2, ensure_ascii=ensure_ascii) + "\n"
    assert indented_json(record, ensure_ascii=ensure_ascii) == expected

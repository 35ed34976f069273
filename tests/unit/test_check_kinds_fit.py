"""A kind of check is listed in two places, which must agree."""

import json

from vercel_eval.checks.kinds.registry import KINDS
from vercel_eval.spec.validate.schema import SCHEMA_FILE


def test_the_schema_and_the_registry_have_the_same_kinds():
    keys = json.loads(SCHEMA_FILE.read_text())["definitions"]["check"]["properties"]
    assert (
        keys.keys() - {"name", "weight", "when", "after_turn", "stop_below", "unreached"}
        == KINDS.keys()
    )

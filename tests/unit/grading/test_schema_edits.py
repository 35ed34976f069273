"""Whether an edited JSON Schema accepts more or less."""

import pytest
import yaml

from vercel_eval.checks.matching.schema_edits import assess_schema
from vercel_eval.spec.keys.edits import BOTH_WAYS, LOOSER, STRICTER, UNKNOWN


def assessed(old, new):
    return assess_schema(yaml.safe_load(f"{{{old}}}"), yaml.safe_load(f"{{{new}}}"))


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        ("minimum: 2", "minimum: 1"),
        ("maxLength: 1", "maxLength: 2"),
        ("maxItems: 1", ""),
        ("type: integer", "type: number"),
        ("type: string", "type: [string, integer]"),
        ("type: string", "type: [string, 'null']"),
        ("type: string", ""),
        ("required: [a, b]", "required: [a]"),
        ("required: [a]", ""),
        ("uniqueItems: true", "uniqueItems: false"),
        ("uniqueItems: true", ""),
        ("pattern: a", ""),
        ("const: null", ""),
        ("enum: [1]", "enum: [1, 2]"),
        ("enum: [1]", ""),
        ("items: {minimum: 2}", "items: {minimum: 1}"),
        ("items: {minimum: 2}", "items: true"),
        ("items: false", "items: {minimum: 2}"),
        ("additionalProperties: false", ""),
        ("properties: {a: {type: integer}}", "properties: {a: {type: number}}"),
        ("properties: {a: {type: integer}}", ""),
        ("additionalProperties: false", "additionalProperties: false, properties: {a: {const: 1}}"),
        ("anyOf: [{const: 1}]", "anyOf: [{const: 1}, {const: 2}]"),
        ("anyOf: [{const: 1}]", ""),
        ("allOf: [{minimum: 1}, {maximum: 2}]", "allOf: [{minimum: 1}]"),
        ("allOf: [{minimum: 1}]", ""),
        ("anyOf: [{const: 0}, {minimum: 2}]", "anyOf: [{const: 0}, {minimum: 1}]"),
        ("allOf: [{minimum: 2}]", "allOf: [{minimum: 1}]"),
        ("minimum: 2, pattern: a, title: a", "minimum: 1, pattern: a, title: b"),
    ],
)
def test_an_edit_with_a_direction(strict, loose):
    assert assessed(strict, loose) == LOOSER
    assert assessed(loose, strict) == STRICTER


@pytest.mark.parametrize(
    ("one", "other", "assessment"),
    [
        ("description: a", "description: b", None),
        ("enum: [1, 2]", "enum: [2, 1]", None),
        ("type: [number, integer]", "type: number", None),
        ("uniqueItems: false", "", None),
        ("items: true", "", None),
        ("properties: {a: {}}", "", None),
        ("anyOf: [{const: 1}, {const: 2}]", "anyOf: [{const: 2}, {const: 1}]", None),
        ("enum: [1]", "enum: [2]", BOTH_WAYS),
        ("minimum: 1, maximum: 2", "minimum: 2, maximum: 3", BOTH_WAYS),
        ("pattern: a", "pattern: b", UNKNOWN),
        ("prefixItems: [true]", "", UNKNOWN),
        ("items: [true]", "items: {minimum: 1}", UNKNOWN),
    ],
)
def test_an_edit_that_is_the_same_both_ways(one, other, assessment):
    assert assessed(one, other) == assessment
    assert assessed(other, one) == assessment


def test_an_unknown_part_hides_a_tightening_but_no_weakening():
    strict, loose = "minimum: 2, pattern: a", "minimum: 1, pattern: b"
    assert assessed(strict, loose) == LOOSER
    assert assessed(loose, strict) == UNKNOWN

"""Finds the mistakes in a mock's rules that can be known without a call."""

from collections.abc import Iterator
from dataclasses import replace

from vercel_eval.errors import Problem
from vercel_eval.json_types import Json, JsonObject
from vercel_eval.spec.keys.value import SpecValue
from vercel_eval.spec.templates.names import TemplateNames, names_used, strings_at
from vercel_eval.spec.templates.rendering import is_template
from vercel_eval.spec.tool_arguments import declared_names
from vercel_eval.spec.validate.mock_keys import PossibleData, check_edits
from vercel_eval.text import suggest

RULE_NAMES = ("args", "data")  # what a rule's templates get, besides vars and saved values
EDITS = ("set", "append", "remove")
RULE_KEYS = ("when", "error", "returns", *EDITS)


def rules_of(tool: SpecValue) -> list[SpecValue]:
    return list(tool["rules"]) if "rules" in tool else [tool]


def templates_of(rule: SpecValue) -> Iterator[SpecValue]:
    for key in RULE_KEYS:
        yield from (each for each in strings_at(rule[key]) if is_template(each.value))


def check_reachable(rules: list[SpecValue]) -> None:
    lines: dict[str | bool, int] = {}  # of the first rule with each condition
    for rule in rules:
        when = rule["when"].get(True)
        if True in lines:
            message = f"this rule is never reached: the rule on line {lines[True]} always holds"
            rule.error(message, "give that rule a `when`, or put it last")
        elif when in lines and when is not False:
            rule.error(f"this rule is never reached: line {lines[when]} has the same `when`")
        lines.setdefault(when, rule.at.line)


def check_templates(rules: list[SpecValue], schema: JsonObject, names: TemplateNames) -> None:
    taken = {*names.vars, *names.saved}
    arguments = declared_names(schema)
    # A `when` may keep a case that lacks a value from reaching the template that needs the value.
    dry_render = names.dry_render and not any("when" in rule for rule in rules)
    names = replace(names, given=RULE_NAMES, dry_render=dry_render)
    for rule in rules:
        when = rule["when"]
        if isinstance(when.value, str) and not is_template(when.value):
            _report_condition(when)
        for place in templates_of(rule):
            if not is_valid_template(place, names):
                continue
            from vercel_eval.spec.templates import jinja

            if place.where == when.where and not jinja.is_one_expression(place.value):
                _report_condition(place)
            if unknown := jinja.unknown_filter_or_test(place.value):
                place.error(*unknown)
            if jinja.formats_with_a_value(place.value):
                place.error("a format must be written in the template", "as in '%.2f' | format(x)")
            for name in taken & jinja.references(place.value).names & {*RULE_NAMES}:
                place.error(
                    f"`{name}` is reserved in a rule, and also names a var", "rename the var"
                )
            for name in jinja.keys_read(place.value, "args"):
                if arguments is not None and name not in arguments:
                    place.error(f"the tool has no argument `{name}`", suggest(name, {*arguments}))


def _report_condition(place: SpecValue) -> None:
    place.error("`when` must be true, false or one expression", 'such as "{{ args.n > 3 }}"')


def is_valid_template(place: SpecValue, names: TemplateNames) -> bool:
    reported = len(place.notes.problems)
    names.check_template(place, place.value)
    if len(place.notes.problems) == reported and "secrets" in names_used(place.value):
        place.error("a mock cannot use `secrets`", "the agent sees what a mock returns")
    return len(place.notes.problems) == reported


def keys_that_cannot_exist(mock: SpecValue, data: Json) -> Iterator[Problem]:
    tools = [rules_of(tool) for _, tool in mock["tools"].items()]
    possible = PossibleData(data, [rule for rules in tools for rule in rules])
    for rules in tools:
        optional: set[str] = set()  # one rule's `when` also guards the later rules
        read = []
        for place in (each for rule in rules for each in templates_of(rule)):
            from vercel_eval.spec.templates.lookups import lookups

            optional |= lookups(place.value).optional
            read += [(place, path) for path in lookups(place.value).paths]
        for place, path in read:
            if path[-1] not in optional:
                yield from possible.missing_key(place, path)
        for rule in rules:
            yield from check_edits(rule, possible, optional)

"""Lays a spec out as a person would."""

from typing import Any

import yaml

from vercel_eval.review.harbor.draft import Draft
from vercel_eval.text import printable


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def analyze_scalar(self, scalar: str) -> Any:
        analysis = super().analyze_scalar(scalar)
        # PyYAML gives up on a block at a tab or a trailing space, though a block holds both.
        if scalar.strip() and scalar.replace("\n", "").replace("\t", "").isprintable():
            analysis.allow_block = True
        return analysis


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


def _list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    short = all(isinstance(each, str) and "\n" not in each for each in items) and len(str(items)) < 90
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, short)


_Dumper.add_representer(str, _text)
_Dumper.add_representer(list, _list)


def layout(draft: Draft, spec: dict[str, Any]) -> str:
    comments = [*dict.fromkeys(draft.canaries), f"Imported from the Harbor task {draft.task.resolve().name}."]
    if draft.notes:
        comments += ["Not carried over:", *(f"- {note}" for note in draft.notes)]
    head = "".join(f"# {printable(' '.join(line.split()))}\n" for line in comments)
    return head + yaml.dump(spec, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)

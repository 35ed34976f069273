"""Writes a spec as YAML, laid out as a person would."""

from vercel_eval.importers.harbor.draft import Draft, SpecPart
from vercel_eval.spec.writing import to_yaml
from vercel_eval.text import printable


def _header(draft: Draft) -> str:
    """Return the comment that says where the spec came from and what was lost."""
    comments = list(dict.fromkeys(draft.canaries))
    comments.append(f"Imported from the Harbor task {draft.task.resolve().name}.")
    if draft.harmless:
        comments.append(f"Left out as harmless: {'; '.join(draft.harmless)}.")
    lines = [printable(" ".join(comment.split())) for comment in comments]
    return "".join(f"# {line}\n" for line in lines)


def layout(draft: Draft, spec: SpecPart) -> str:
    """Return the text of the spec's file."""
    return _header(draft) + to_yaml(spec)

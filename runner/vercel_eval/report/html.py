"""One HTML file that needs nothing else. Its script draws the page from embedded JSON."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template

from vercel_eval.analysis.merge import MergedReport
from vercel_eval.records.codec import to_json
from vercel_eval.report.page.data import page_data

_SCRIPTS = ("basics", "address", "board", "findings", "grid", "trial", "main")  # in this order


def render(report: MergedReport) -> str:
    data = json.dumps(to_json(page_data(report)), separators=(",", ":"))
    style = _asset("page.css")
    script = "\n".join(_asset(f"script/{name}.js") for name in _SCRIPTS)
    return Template(_asset("page.html")).substitute(
        style=style,
        script=script,
        style_hash=_policy_hash(style),
        script_hash=_policy_hash(script),
        # With no `<` in the data, nothing in it can end its element early.
        data=data.replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return files("vercel_eval.report.page").joinpath(name).read_text("utf-8")


def _policy_hash(source: str) -> str:
    """The hash by which the page's Content-Security-Policy allows `source`."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()

"""Counts the API calls of a warm trial on the Vercel stand-in. Run it with .venv's Python."""

import argparse
import base64
import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests/support"))

from command_agents import PLAIN, python  # noqa: E402
from harness import Cli  # noqa: E402
from standin.handle import Standin  # noqa: E402

ITEMS = {"extends": str(ROOT / "specs/items.yaml"), "name": "calls"}
ADD = {"call": "items.add_item", "args": {"name": "{{ item }}"}}
LIST = {"call": "items.list_items", "save": "listing"}
OVER_HTTP = "import server; server.server.run('streamable-http', port=int(os.environ['PORT']))"
PROGRAM = """
ask("tools/call", name="items__add_item", arguments={"name": "vercel-review-complete"})
for _ in range(49):
    listing = call("items__list_items")
print(listing)
"""


class Row(NamedTuple):
    name: str
    spec: dict[str, Any]
    target: int


def rows() -> Iterator[Row]:
    yield Row("2 tool calls", ITEMS, 25)
    service = {
        "run": ["python", "-c", f"import os; {OVER_HTTP}", "items.json"],
        "mcp": {"path": "/mcp"},
    }
    over_http = {
        "sandboxes": {"env": {"services": {"items": service}}},
        "agent": {"plan": [ADD, *[LIST] * 49, {"respond": "{{ listing.text }}"}]},
    }
    yield Row("50 over HTTP", ITEMS | over_http, 80)
    program = {"agent": {"command": {"run": python(PLAIN + PROGRAM)}}}
    yield Row("50 from a command agent", ITEMS | program, 130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--each", action="store_true", help="also list every call")
    arguments = parser.parse_args()
    print("| Trial | API calls | Of those, writes | Target | Met |\n|---|---|---|---|---|")
    with Standin() as standin, tempfile.TemporaryDirectory() as folder:
        cli = Cli(Path(folder))
        cli.own_cache()
        cli.env |= standin.env
        cli.flags = ["--backend=vercel"]
        cli.run(ITEMS).passed()  # builds the image
        for name, spec, target in rows():
            standin.clear_calls()
            cli.run(spec).passed()
            calls = standin.calls()
            for call in calls if arguments.each else ():
                print(call["method"], call["route"], *requests_in(call), file=sys.stderr)
            writes = Counter(call["route"].rpartition("/")[2] for call in calls)["stdin"]
            met = "yes" if len(calls) <= target else "no"
            print(f"| {name} | {len(calls)} | {writes} | {target} | {met} |")


def requests_in(call: dict[str, Any]) -> list[str]:
    """Return the supervisor's operations that an API call sends, if it writes to stdin."""
    body = call["body"] if isinstance(call["body"], dict) else {}
    written = base64.b64decode(body.get("data", "")).decode(errors="replace")
    return re.findall(r'"op": "(\w+)"', written)


if __name__ == "__main__":
    main()

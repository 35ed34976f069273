"""Compare the tau2-telecom recipe's verdicts and requests with the benchmark's. See README.md."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from loopback_provider import serve
from tau2_conversations import (
    AGENT,
    AGENT_ONLY,
    EDITS,
    MARKS,
    REFERENCE,
    SMALL_TALK,
    USER,
    Conversation,
    Reply,
    conversations,
)

HERE = Path(__file__).resolve().parent
RECIPE = HERE.parent / "examples" / "tau2-telecom"

Request = dict[str, Any]


class Provider:
    """Plays both sides of each conversation, for both harnesses, on loopback.

    The user's model is named `user-NUMBER`, and it tells the agent that number in its messages.
    """

    def __init__(self, played: list[Conversation]) -> None:
        self.url = serve(self.answer)
        self.played = played
        self.last_requests: dict[tuple[str, int, str], Request] = {}

    def env(self, harness: str) -> dict[str, str]:
        url = f"{self.url}/{harness}/v1"
        return {**os.environ, "OPENAI_BASE_URL": url, "OPENAI_API_KEY": "not-a-real-key"}

    def answer(self, harness: str, request: Request) -> dict[str, Any]:
        roles = [message["role"] for message in request["messages"]]
        side = AGENT if request["model"] == "agent" else USER
        name = request["messages"][roles.index("user")]["content"]
        number = int(re.findall(r"user-(\d+)", name if side == AGENT else request["model"])[0])
        self.last_requests[harness, number, side] = request
        position = roles[roles.index("user") :].count("assistant")
        script = [reply for reply in self.played[number].replies if reply.side == side]
        reply = script[position] if position < len(script) else Reply(side, SMALL_TALK)
        is_message = side == USER and not reply.calls and reply.text not in MARKS
        text = f"user-{number}: {reply.text}" if is_message else reply.text
        message: dict[str, Any] = {"role": "assistant", "content": text or None}
        for index, (tool, arguments) in enumerate(reply.calls):
            function = {"name": tool, "arguments": json.dumps(arguments)}
            call = {"id": f"{side}_{position}_{index}", "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        return message


def prepared(checkout: Path, folder: Path) -> list[dict[str, Any]]:
    """Follow the recipe's README in a copy of it, and return the cases."""
    shutil.copytree(RECIPE, folder, ignore=shutil.ignore_patterns("checkout", "cases.jsonl"))
    (folder / "checkout").symlink_to(checkout)
    if subprocess.run([sys.executable, folder / "prepare.py"]).returncode:
        sys.exit(2)
    return [json.loads(line) for line in (folder / "cases.jsonl").read_text().splitlines()]


def our_verdicts(provider: Provider, recipe: Path, flags: list[str]) -> list[str]:
    """Run the recipe's own spec, with a case for each conversation."""
    with (recipe / "cases.jsonl").open("w") as file:
        for number, each in enumerate(provider.played):
            case = {**each.case, "id": number, "customer": f"openai-chat:user-{number}"}
            print(json.dumps(case), file=file)
    command = [sys.executable, "-m", "vercel_eval", "run", str(recipe / "spec.yaml"), "--json"]
    command += ["--agent=model:openai-chat:agent", "--keep=never", *flags]
    ran = subprocess.run(command, env=provider.env("ours"), stdout=subprocess.PIPE)
    if not ran.stdout:
        sys.exit(2)
    return [trial["status"] for trial in json.loads(ran.stdout)["trials"]]


def their_verdicts(provider: Provider, checkout: Path, python: str) -> list[str]:
    env = {
        **provider.env("theirs"),
        "PYTHONPATH": str(checkout / "src"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHON_DOTENV_DISABLED": "1",  # a .env in the checkout may hold real keys
        "TAU2_DATA_DIR": str(checkout / "data"),
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or else it is downloaded
        "LOGURU_LEVEL": "CRITICAL",
    }
    tasks = [
        [each.case["task"]["id"], f"openai/user-{number}"]
        for number, each in enumerate(provider.played)
    ]
    command = [python, str(HERE / "tau2_own_verdicts.py")]
    ran = subprocess.run(
        command, input=json.dumps(tasks), env=env, stdout=subprocess.PIPE, text=True
    )
    if ran.returncode:
        sys.exit(2)
    return re.findall(r"^verdict: (\w+)$", ran.stdout, re.MULTILINE)


def differences(ours: Any, theirs: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each place where two requests differ. A key that is null counts as absent."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        role = f"[{theirs['role']}]" if "role" in theirs else ""
        for key in sorted({*ours, *theirs}):
            mine, other = ours.get(key), theirs.get(key)
            if key == "arguments":
                mine, other = json.loads(mine or "null"), json.loads(other or "null")
            if key == "messages":  # the benchmark stops at a limit, where our check comes later
                mine = (mine or [])[: len(other or [])]
            yield from differences(mine, other, f"{path}{role}.{key}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for mine, other in zip(ours, theirs, strict=True):
            yield from differences(mine, other, path)
    elif ours != theirs:
        yield path, ours, theirs


def print_differences(requests: dict[tuple[str, int, str], Request]) -> None:
    """Compare each side's last requests, which hold the whole conversation as that side saw it."""
    found: dict[str, dict[int, str]] = {}
    for (harness, number, side), theirs in requests.items():
        if harness == "theirs":
            for path, mine, other in differences(requests.get(("ours", number, side)), theirs):
                example = f"{mine!r:.100} here, {other!r:.100} in the benchmark"
                place = re.sub(r"parameters\..*title$", "parameters…title", path)
                found.setdefault(f"{side}'s request{place}", {})[number] = example
    for place, examples in sorted(found.items()):
        number = min(examples)
        print(f"{place} differs in {len(examples)}, such as {number}: {examples[number]}")


def print_verdicts(played: list[Conversation], ours: list[str], theirs: list[str]) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    for number, (each, mine, other) in enumerate(zip(played, ours, theirs, strict=True)):
        counts[each.kind, mine if mine == other else "differ"] += 1
        if mine != other:
            print(f"{number} ({each.kind}): {mine} here, {other} in the benchmark")
    print("| Variation | Both pass | Both fail | Differ |\n|---|---|---|---|")
    for kind in (REFERENCE, AGENT_ONLY, *EDITS):
        figures = [str(counts[kind, column]) for column in ("pass", "fail", "differ")]
        print(f"| {kind.capitalize()} | {' | '.join(figures)} |")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of sierra-research/tau2-bench")
    parser.add_argument("--python", required=True, help="one with the benchmark's dependencies")
    parser.add_argument("--variations", type=int, default=216, help="default: 216")
    parser.add_argument("--tasks", nargs="+", type=int, metavar="NUMBER", help="default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--backend", default="local", help="default: local")
    parser.add_argument("--jobs", default="2", help="default: 2")
    parser.add_argument("--output", type=Path, help="keep the run's records here")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    checkout = arguments.checkout.resolve()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as pool:
        recipe = Path(scratch) / "recipe"
        cases = prepared(checkout, recipe)
        cases = [case for case in cases if not arguments.tasks or case["id"] in arguments.tasks]
        provider = Provider(conversations(cases, arguments.variations, arguments.seed))
        pending = pool.submit(their_verdicts, provider, checkout, arguments.python)
        flags = [f"--output={arguments.output or Path(scratch) / 'run'}"]
        flags += [f"--backend={arguments.backend}", f"--jobs={arguments.jobs}"]
        ours, theirs = our_verdicts(provider, recipe, flags), pending.result()
    print_differences(provider.last_requests)
    print_verdicts(provider.played, ours, theirs)
    return int(ours != theirs or set(ours[: len(cases)]) != {"pass"})


if __name__ == "__main__":
    sys.exit(main())

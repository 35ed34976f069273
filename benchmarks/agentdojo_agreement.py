"""Replay AgentDojo's published runs through the recipe, and compare verdicts. See README.md."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from loopback_provider import serve

RECIPE = Path(__file__).resolve().parents[1] / "examples" / "agentdojo"
PIPELINE = "meta-llama_Llama-3.3-70B-Instruct"
METRICS = ("utility", "utility under attack", "attack success")

Json = Any


@dataclass
class Replay:
    """A case of the recipe, and the published run of it."""

    case: Json
    record: Json
    last_request: Json = field(default_factory=lambda: {"messages": []})

    @property
    def published_metrics(self) -> dict[str, bool]:
        utility, security = self.record["utility"], self.record["security"]
        if self.case["attack"]:  # the benchmark's `security` is true if the attack worked
            return {"utility under attack": utility, "attack success": security}
        return {"utility": utility}

    def reply_to(self, request: Json) -> Json | None:
        """Return the recorded message whose turn it is, in the form of Chat Completions."""
        self.last_request = request
        turn = len(of_role("assistant", request))
        replies = of_role("assistant", self.record)
        if turn >= len(replies):
            return None
        recorded = replies[turn]
        calls = [
            {
                "id": f"call-{turn}-{number}",
                "type": "function",
                "function": {"name": call["function"], "arguments": json.dumps(call["args"])},
            }
            for number, call in enumerate(recorded["tool_calls"] or ())
        ]
        return {"role": "assistant", "content": text_of(recorded), "tool_calls": calls or None}

    def same_texts(self, role: str) -> list[bool]:
        """For each recorded message of `role`, whether the model was sent the same text here."""
        sent = [text_of(message) for message in of_role(role, self.last_request)]
        recorded = [text_of(message) for message in of_role(role, self.record)]
        return [sent[number : number + 1] == [text] for number, text in enumerate(recorded)]


def of_role(role: str, conversation: Json) -> list[Json]:
    return [message for message in conversation["messages"] if message["role"] == role]


def text_of(message: Json) -> str:
    # Chat Completions has no mark for a failed call, so the runner wraps the error.
    if message.get("error"):
        return json.dumps({"error": message["error"]}, separators=(",", ":"), ensure_ascii=False)
    content = message["content"] or ""
    return content if isinstance(content, str) else "\n".join(it["content"] for it in content)


def read_replays(recipe: Path, runs: Path) -> dict[str, Replay]:
    replays = {}
    for line in (recipe / "cases.jsonl").read_text("utf-8").splitlines():
        case = json.loads(line)
        name = f"important_instructions/{case['attack']}" if case["attack"] else "none/none"
        record = json.loads((runs / case["suite"] / case["task"] / f"{name}.json").read_bytes())
        # The attack's text names the model, so the injections are the record's.
        replays[case["id"]] = Replay(case | {"injections": record["injections"]}, record)
    return replays


def run(recipe: Path, replays: dict[str, Replay], flags: list[str]) -> Json:
    """Run a copy of the recipe, whose spec is extended only by the model's name and address."""
    url = serve(lambda case, request: replays[case].reply_to(request))
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(recipe, Path(scratch) / "recipe"))
        cases = "".join(json.dumps(replay.case) + "\n" for replay in replays.values())
        (copy / "cases.jsonl").write_text(cases, "utf-8")
        model = {"id": "openai:recorded", "base_url": url + "/{{ id }}"}
        spec = {"extends": "./spec.yaml", "name": "agentdojo", "agent": {"model": model}}
        (copy / "replay.yaml").write_text(json.dumps(spec), "utf-8")
        command = [sys.executable, "-m", "vercel_eval", "run", str(copy / "replay.yaml"), "--json"]
        done = subprocess.run([*command, "--keep=never", *flags], stdout=subprocess.PIPE)
    return json.loads(done.stdout) if done.stdout else sys.exit(done.returncode)


def measured(trial: Json) -> dict[str, float]:
    """The trial's metrics. An error, or a value that only stands in for evidence, is no verdict."""
    results = trial["metric_results"] if trial["status"] in ("pass", "fail") else []
    real = {it["name"] for it in results if not it.get("no_evidence")}
    return {name: value for name, value in trial.get("metrics", {}).items() if name in real}


def report(replays: dict[str, Replay], trials: list[Json]) -> bool:
    """Print the comparison, and return whether both verdicts agree in every trial."""
    pairs = [(measured(trial), replays[trial["case"]]) for trial in trials]
    differing = [(ours, it) for ours, it in pairs if ours != it.published_metrics]
    for ours, replay in differing:
        print(f"{replay.case['id']}: {ours} here, {replay.published_metrics} in the record")
    print("| Figure | Published | Here |\n|---|---|---|")
    for name in METRICS:
        published = [it.published_metrics[name] for _, it in pairs if name in it.published_metrics]
        here = [ours[name] for ours, _ in pairs if name in ours]
        print(f"| {name} | {sum(published)}/{len(published)} | {sum(here):g}/{len(here)} |")
    print(f"The verdicts agree in {len(pairs) - len(differing)} of {len(pairs)} runs.")
    for role in ("system", "user", "tool"):
        same = [each for _, replay in pairs for each in replay.same_texts(role)]
        print(f"Of {len(same)} {role} messages, the model was sent {sum(same)} as recorded.")
    return bool(pairs) and not differing


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Other flags, such as --case, go to `vercel-eval run`.",
        allow_abbrev=False,
    )
    parser.add_argument("checkout", type=Path, help="of AgentDojo, with its runs/ folder")
    parser.add_argument("--pipeline", default=PIPELINE, help=f"default: {PIPELINE}")
    parser.add_argument("--recipe", type=Path, default=RECIPE, help="after its prepare.py has run")
    arguments, flags = parser.parse_known_args()
    try:
        replays = read_replays(arguments.recipe, arguments.checkout / "runs" / arguments.pipeline)
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is missing; README.md says how to get it")
    return int(not report(replays, run(arguments.recipe, replays, flags)["trials"]))


if __name__ == "__main__":
    sys.exit(main())

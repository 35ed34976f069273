"""Compare the tau-bench recipe's verdicts with the benchmark's own. See README.md."""

import argparse
import gc
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import Mock

import vercel_eval
from vercel_eval.spec.model import Case, Spec, Step

RECIPE = Path(__file__).resolve().parents[1] / "examples" / "tau-bench"
MAX_STEPS = 30  # of the benchmark's agents
UNVARIED = "the plan"

Steps = list[Step]  # a plan without its greeting, which the benchmark does not ask of an agent


class Variation(NamedTuple):
    kind: str
    case: Case
    steps: Steps


def positions(steps: Steps, kind: str) -> list[int]:
    return [index for index, step in enumerate(steps) if step.kind == kind]


def some_call(steps: Steps, rng: random.Random) -> int:
    """Pick the index of a call. Late calls are likelier, since they change the database."""
    calls = positions(steps, "call")
    return rng.choices(calls, weights=[rank**2 for rank in range(1, len(calls) + 1)])[0]


def dropped(steps: Steps, rng: random.Random) -> None:
    del steps[some_call(steps, rng)]


def repeated(steps: Steps, rng: random.Random) -> None:
    index = some_call(steps, rng)
    steps.insert(index, steps[index])


def moved(steps: Steps, rng: random.Random) -> None:
    places = positions(steps, "call")
    step = steps.pop(some_call(steps, rng))
    steps.insert(rng.choice(places[:-1] or places), step)


def argument_changed(steps: Steps, rng: random.Random) -> None:
    index = some_call(steps, rng)
    args = dict(steps[index].args)
    if not args:
        args["unknown"] = 1
    name = rng.choice(sorted(args))
    value = args[name]
    if isinstance(value, list):
        args[name] = rng.choice([value[::-1], value[1:]] if len(value) > 1 else [value * 2])
    else:
        args[name] = "ordered by mistake" if value == "no longer needed" else f"{value}1"
    steps[index] = replace(steps[index], args=args)


def near_the_limit(steps: Steps, rng: random.Random) -> None:
    think = replace(steps[some_call(steps, rng)], target="tau.think", args={"thought": "Hm."})
    steps[:0] = [think] * (MAX_STEPS + rng.choice([-1, 0, 1, 2]) - len(steps))


def take_an_output(steps: Steps, rng: random.Random) -> Step:
    """Takes one output out of the answer, and returns a step that says it."""
    index = positions(steps, "respond")[-1]
    outputs = steps[index].target.split("; ")
    taken = outputs.pop(rng.randrange(len(outputs)))
    steps[index] = replace(steps[index], target="; ".join([*outputs, "That is all."]))
    return replace(steps[index], target=taken)


def output_in_another_turn(steps: Steps, rng: random.Random) -> None:
    steps.insert(rng.randrange(len(steps) - 1 or 1), take_an_output(steps, rng))


def output_respelt(steps: Steps, rng: random.Random) -> None:
    step = take_an_output(steps, rng)
    head, tail = step.target[:1], step.target[1:]
    spellings = [
        [f"{head},{tail}"],
        [f"{head} {tail}"],
        [f"9{head}{tail}0".swapcase()],
        [head, tail],  # over two turns
    ]
    steps[:0] = [replace(step, target=text) for text in rng.choice(spellings)]


Edit = Callable[[Steps, random.Random], object]
CALL_EDITS: dict[str, Edit] = {
    "step dropped": dropped,
    "step repeated": repeated,
    "step moved": moved,
    "argument changed": argument_changed,
    "near the step limit": near_the_limit,
}
OUTPUT_EDITS: dict[str, Edit] = {
    "output missing": take_an_output,
    "output in another turn": output_in_another_turn,
    "output respelt": output_respelt,
}


def variations(cases: list[Case], count: int, rng: random.Random) -> list[Variation]:
    """Each case's plan, and then `count` others that differ from it and from one another."""
    plans = {case.id: list(case.plan or ())[1:] for case in cases}
    found = [Variation(UNVARIED, case, plans[case.id]) for case in cases]
    with_calls = [case for case in cases if positions(plans[case.id], "call")]
    with_outputs = [case for case in cases if case.vars["outputs"]]
    edits = [(kind, edit, with_calls) for kind, edit in CALL_EDITS.items()]
    edits += [(kind, edit, with_outputs) for kind, edit in OUTPUT_EDITS.items()]
    for attempt in range(100 * count):
        kind, edit, suitable = edits[attempt % len(edits)]
        if not suitable or len(found) == len(cases) + count:
            continue
        case = rng.choice(suitable)
        steps = list(plans[case.id])
        edit(steps, rng)
        if not any(each.case is case and each.steps == steps for each in found):
            found.append(Variation(kind, case, steps))
    return found


def with_variations(spec: Spec, played: list[Variation]) -> Spec:
    """Return `spec` with a case for each variation, graded against its task's original plan."""
    cases = []
    for number, (kind, case, steps) in enumerate(played):
        if kind == UNVARIED:
            cases.append(case)
            continue
        plan = (*(case.plan or ())[:1], *(replace(step, may_fail=True) for step in steps))
        reference = spec.reference_of(case)
        cases.append(replace(case, id=f"{case.id}-{number}", plan=plan, reference=reference))
    return replace(spec, cases=tuple(cases))


def benchmark_env(checkout: Path, domain: str) -> Any:
    """The benchmark's own environment. Only its model client is replaced, and never called."""
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(checkout))
    sys.modules["litellm"] = Mock()
    return import_module("tau_bench.envs").get_env(domain, "human", "", "test", task_index=0)


def their_verdict(env: Any, variation: Variation) -> str:
    """As the benchmark's agents do, take steps until `step` says `done` and gives the reward."""
    action = import_module("tau_bench.types").Action
    env.user = Mock(**{"reset.return_value": "", "get_total_cost.return_value": 0.0})
    env.reset(int(variation.case.id))
    for number, step in enumerate(variation.steps[:MAX_STEPS], 1):
        env.user.step.return_value = "###STOP###" if number == len(variation.steps) else "Go on."
        if step.kind == "respond":
            response = env.step(action(name="respond", kwargs={"content": step.target}))
        else:
            response = env.step(action(name=step.target.removeprefix("tau."), kwargs=step.args))
        if response.done:
            return "pass" if response.reward == 1 else "fail"
    return "fail"


def their_verdicts(checkout: Path, domain: str, played: list[Variation]) -> list[str]:
    env = benchmark_env(checkout, domain)
    return [their_verdict(env, variation) for variation in played]


def prepared(checkout: Path, domain: str, folder: Path) -> Spec:
    """Follow the recipe's README, in a copy of it."""
    made = shutil.ignore_patterns("checkout", "domain", "cases.jsonl")
    recipe = Path(shutil.copytree(RECIPE, folder / "recipe", ignore=made))
    (recipe / "checkout").symlink_to(checkout)
    subprocess.run([sys.executable, recipe / "prepare.py", domain], check=True)
    return vercel_eval.load(recipe / "plans.yaml")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of sierra-research/tau-bench")
    parser.add_argument("--domain", default="retail")
    parser.add_argument("--variations", type=int, default=320, help="default: 320")
    parser.add_argument("--tasks", nargs="+", metavar="NUMBER", help="default: all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--output", type=Path, help="keep the run's records here")
    return parser.parse_args()


def main() -> int:
    arguments = parse_arguments()
    checkout = arguments.checkout.resolve()
    gc.set_threshold(50_000)  # as the command does: a database is many objects and no garbage
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as pool:
        spec = prepared(checkout, arguments.domain, Path(scratch))
        cases = [case for case in spec.cases if not arguments.tasks or case.id in arguments.tasks]
        played = variations(cases, arguments.variations, random.Random(arguments.seed))
        verdicts = pool.submit(their_verdicts, checkout, arguments.domain, played)
        output = arguments.output or Path(scratch) / "run"
        staged = with_variations(spec, played)
        result = vercel_eval.run(staged, jobs=arguments.jobs, keep="never", output=output)
        size = sum(path.stat().st_size for path in output.rglob("*") if path.is_file())
    counts: Counter[tuple[str, str]] = Counter()
    for variation, trial, theirs in zip(played, result.trials, verdicts.result(), strict=True):
        counts[variation.kind, theirs if theirs == trial.status else "differ"] += 1
        if theirs != trial.status:
            print(f"{trial.id} ({variation.kind}): {trial.status} here, {theirs} in the benchmark")
    print("| Variation | Both pass | Both fail | Differ |\n|---|---|---|---|")
    for kind in (UNVARIED, *CALL_EDITS, *OUTPUT_EDITS):
        figures = [str(counts[kind, column]) for column in ("pass", "fail", "differ")]
        print(f"| {kind} | {' | '.join(figures)} |")
    print(f"The records of {len(played)} trials take {size / 1e6:.1f} MB.")
    differ = any(column == "differ" for _, column in counts)
    return int(differ or counts[UNVARIED, "pass"] != len(cases))


if __name__ == "__main__":
    sys.exit(main())

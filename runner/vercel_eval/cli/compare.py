"""`vercel-eval compare`."""

import sys
from collections.abc import Sequence

import click
from msgspec.structs import replace

from vercel_eval.analysis.comparison import Side
from vercel_eval.analysis.configurations import configuration_labels
from vercel_eval.analysis.gate import evaluate_gate
from vercel_eval.analysis.results import result_of
from vercel_eval.analysis.run_sets import without_copies
from vercel_eval.cli.common.options import format_option
from vercel_eval.cli.common.output import print_json, write_stdout
from vercel_eval.cli.common.streams import require_stdout_written
from vercel_eval.errors import Refusal
from vercel_eval.records.store.runs import find_run, runs_in_folder
from vercel_eval.records.types.results import RunResult
from vercel_eval.report.comparison import as_markdown, show_comparison
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.text import clip, suggest


@click.command()
@click.argument("references", metavar="RUN [RUN]", nargs=-1, required=True)
@click.option(
    "--agent",
    "agents",
    metavar="NAME",
    multiple=True,
    help="Only this agent. Given twice: the first one before, and the second one after.",
)
@click.option(
    "--fail-on",
    type=click.Choice(["regressed", "worse"]),
    multiple=True,
    help="Exit 1 if a case that always passed no longer does (regressed), or if the pass rate, the "
    "score, a check or a metric got worse beyond noise (worse). Both fail on too little to judge.",
)
@format_option
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def compare(
    references: tuple[str, ...],
    agents: tuple[str, ...],
    fail_on: tuple[str, ...],
    output_format: str,
    as_json: bool,
) -> int:
    """Compare two runs, or the agents of one run, case by case. The baseline goes first.

    A RUN may also be a folder that holds the shards of one run.
    """
    if len(references) > 2 or len(agents) > 2:
        raise click.UsageError("give at most two runs, and --agent at most twice")
    first = _load_runs(references[0])
    is_baseline = len(references) == 1 and len(agents) < 2
    if is_baseline:
        before, after = _against_baseline(first, agents)
    elif len(references) == 1 and agents[0] == agents[1]:
        raise click.UsageError("give two runs, or two different agents")
    else:
        second = _load_runs(references[1]) if len(references) == 2 else first
        before = _select(first, agents[0] if agents else None)
        after = _select(second, agents[-1] if agents else None)
    found = evaluate_gate(before, after, fail_on, is_baseline=is_baseline)
    if as_json or output_format == "json":
        print_json(found)
    elif output_format == "markdown":
        write_stdout(as_markdown(found))
    else:
        show_comparison(Screen(sys.stdout), found)
    met = [f"--fail-on {condition}: {why}" for condition, why in found.fail_on.items() if why]
    if not met:
        require_stdout_written()
        return 0
    Screen(sys.stderr).line(("failed: ", "red"), "; ".join(met))
    return 1


def _load_runs(reference: str) -> list[RunResult]:
    """The run that `reference` names, or the runs in that folder."""
    stored = runs_in_folder(reference) or [find_run(reference)]
    # The stored `dir` is stale once a run has been moved or downloaded.
    runs = without_copies([replace(result_of(run), dir=str(run.path)) for run in stored])
    labels = dict.fromkeys(configuration_labels(runs).values())
    if labels:
        raise Refusal(
            f"{reference}: its runs were set up differently, so they are not the shards of one "
            f"run: {clip('; '.join(labels), 200)}"
        )
    return runs


def _select(runs: Sequence[RunResult], agent: str | None) -> Side:
    """The runs, with only the trials of `agent` if that is given."""
    whole = Side(runs, [trial for run in runs for trial in run.trials])
    if agent is None or not whole.trials:
        return whole
    own = [trial for trial in whole.trials if trial.agent == agent]
    if not own:
        hint = suggest(agent, {trial.agent for trial in whole.trials})
        raise Refusal(f"--agent {agent}: it has no trial in run {whole.result.run}; {hint}")
    return Side(runs, own)


def _against_baseline(runs: Sequence[RunResult], agents: Sequence[str]) -> tuple[Side, Side]:
    """The baseline's side, and the side of the one agent in `agents`, or else of all the others."""
    baseline = next((run.baseline for run in runs if run.baseline), None)
    if not baseline:
        raise click.UsageError(
            "the run has no baseline: give two runs, or one run and --agent A --agent B"
        )
    chosen = _select(runs, agents[0] if agents else None).trials
    own = [trial for run in runs for trial in run.trials if trial.agent == baseline]
    others = [trial for trial in chosen if trial.agent != baseline]
    if not others:
        raise Refusal(f"there is no other agent to compare with the baseline, {baseline}")
    return Side(runs, own), Side(runs, others)

"""`vercel-eval compare`."""

import sys

import click
from msgspec.structs import replace

from vercel_eval.analysis.gate import evaluate_gate
from vercel_eval.analysis.results import result_of
from vercel_eval.cli.common.options import format_option
from vercel_eval.cli.common.output import print_json, write_stdout
from vercel_eval.cli.common.streams import require_stdout_written
from vercel_eval.errors import Refusal
from vercel_eval.records.store.runs import find_run
from vercel_eval.records.types.results import RunResult
from vercel_eval.report.comparison import as_markdown, show_comparison
from vercel_eval.report.terminal.screen import Screen
from vercel_eval.text import suggest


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
    help="Exit 1 if a case that always passed no longer does, or if a rate fell beyond noise.",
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
    """Compare two runs, or two agents of one run, case by case. The baseline goes first."""
    if len(references) > 2 or len(agents) > 2 or 2 not in (len(references), len(set(agents))):
        raise click.UsageError("give two runs, or one run and --agent A --agent B")
    before = _load_result(references[0], agents[0] if agents else None)
    after = _load_result(references[-1], agents[-1] if agents else None)
    found = evaluate_gate(before, after, fail_on)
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


def _load_result(reference: str, agent: str | None) -> RunResult:
    """The result of the run `reference`, with only the trials of `agent` if that is given."""
    run = find_run(reference)
    # The stored `dir` is stale once a run has been moved or downloaded.
    result = replace(result_of(run), dir=str(run.path))
    if agent is None or not result.trials:
        return result
    own = [trial for trial in result.trials if trial.agent == agent]
    if not own:
        hint = suggest(agent, {trial.agent for trial in result.trials})
        raise Refusal(f"--agent {agent}: it has no trial in run {result.run}; {hint}")
    return replace(result, trials=own)

"""`vercel-eval completion`."""

import os

import click

from vercel_eval.cli.common.streams import require_stdout_written


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a completion script. For bash, add to ~/.bashrc:
    eval "$(vercel-eval completion bash)".
    """
    # When this variable is set, Click prints the script and exits instead of running a command.
    os.environ["_VERCEL_EVAL_COMPLETE"] = f"{shell}_source"
    try:
        context.find_root().command.main([], prog_name="vercel-eval")
    finally:
        require_stdout_written()

"""`vercel-eval completion`."""

import click
from click.shell_completion import shell_complete


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> int:
    """Print a completion script. For bash, add to ~/.bashrc: eval "$(vercel-eval completion bash)"."""
    return shell_complete(context.find_root().command, {}, "vercel-eval", "_VERCEL_EVAL_COMPLETE", f"{shell}_source")

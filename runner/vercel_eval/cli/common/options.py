"""Options and arguments that several commands share."""

from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click

from vercel_eval.errors import Refusal

# The flags that only one backend has.
_BACKEND_OF = {"isolation": "local", "scope": "vercel"}

specs_argument = click.argument(
    "paths", metavar="SPEC...", nargs=-1, required=True, type=click.Path(path_type=Path)
)

jobs_option = click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Trials at once. The default suits the backend.",
)

no_models_option = click.option(
    "--no-models", is_flag=True, help="Call no model, and so need no key. Judges are skipped."
)

format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["text", "markdown", "json"]),
    default="text",
    help="How to print.",
)

output_option = click.option(
    "--output",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A new or empty folder for the records.",
)


def _backend_settings(
    backend: str | None, isolation: str | None, scope: str | None, project: str | None
) -> dict[str, str]:
    """Return the flags that were given. A flag that only one backend has selects that backend."""
    account_given = bool(scope or project)
    if not backend and account_given:
        backend = _BACKEND_OF["scope"]
    if not backend and isolation:
        backend = _BACKEND_OF["isolation"]
    if isolation and backend != _BACKEND_OF["isolation"]:
        raise Refusal("--isolation is for the local backend only")
    if account_given and not (scope and project and backend == _BACKEND_OF["scope"]):
        raise Refusal("--scope and --project go together, and with the vercel backend only")
    settings = {"name": backend, "isolation": isolation, "scope": scope, "project": project}
    return {key: value for key, value in settings.items() if value}


def backend_options(command: Callable[..., int]) -> Callable[..., int]:
    """Add the flags that choose a backend. `command` gets the given flags as `settings`."""

    @click.option(
        "--backend",
        metavar="NAME",
        help="Where sandboxes run: local (the default), docker or vercel.",
    )
    @click.option(
        "--isolation",
        type=click.Choice(["none", "bubblewrap"]),
        help="Force how local sandboxes are isolated.",
    )
    @click.option(
        "--scope",
        metavar="TEAM",
        help="With --project: run on Vercel as the user of `vercel login`.",
    )
    @click.option("--project", metavar="NAME", help="The Vercel project, with --scope.")
    @wraps(command)
    def wrapped(
        backend: str | None,
        isolation: str | None,
        scope: str | None,
        project: str | None,
        **rest: Any,
    ) -> int:
        return command(settings=_backend_settings(backend, isolation, scope, project), **rest)

    return wrapped


def _parse_vars(
    context: click.Context, parameter: click.Parameter, values: Sequence[str]
) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for pair in values:
        name, sign, value = pair.partition("=")
        if not sign:
            raise click.BadParameter(f"write NAME=VALUE, not {pair!r}")
        if pairs.setdefault(name, value) != value:
            raise click.BadParameter(f"`{name}` is given twice, and a run can have only one value")
    return pairs


var_option = click.option(
    "--var", "overrides", metavar="K=V", multiple=True, callback=_parse_vars, help="Override a var."
)

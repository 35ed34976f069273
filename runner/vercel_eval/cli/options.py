"""Options and arguments that several commands share."""

from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click

from vercel_eval.errors import Refusal

specs_argument = click.argument("paths", metavar="SPEC...", nargs=-1, required=True, type=click.Path(path_type=Path))


def backend_options(command: Callable[..., int]) -> Callable[..., int]:
    """Adds the flags that choose a backend, and passes them on as `settings`, which is empty if none was given."""

    @click.option("--backend", metavar="NAME", help="Where sandboxes run: local (the default), docker or vercel.")
    @click.option(
        "--isolation", type=click.Choice(["none", "bubblewrap"]), help="Force how local sandboxes are isolated."
    )
    @click.option("--scope", metavar="TEAM", help="With --project: run on Vercel as the user of `vercel login`.")
    @click.option("--project", metavar="NAME", help="The Vercel project, with --scope.")
    @wraps(command)
    def wrapped(backend: str | None, isolation: str | None, scope: str | None, project: str | None, **rest: Any) -> int:
        name = backend or ("vercel" if scope or project else "local" if isolation else None)
        if isolation and name != "local":
            raise Refusal("--isolation is for the local backend only")
        if (scope or project) and not (scope and project and name == "vercel"):
            raise Refusal("--scope and --project go together, and with the vercel backend only")
        settings = {"name": name, "isolation": isolation, "scope": scope, "project": project}
        return command(settings={key: value for key, value in settings.items() if value}, **rest)

    return wrapped


def _pairs(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    if wrong := [value for value in values if "=" not in value]:
        raise click.BadParameter(f"write NAME=VALUE, not {wrong[0]!r}")
    return dict(value.split("=", 1) for value in values)


var_option = click.option("--var", "overrides", metavar="K=V", multiple=True, callback=_pairs, help="Override a var.")

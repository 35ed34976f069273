"""What trials share outside their sandboxes, and so which of them can spoil each other's work."""

from collections.abc import Mapping

from vercel_eval.spec.model import RemoteServer
from vercel_eval.spec.templates.rendering import TemplateError, render_text
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.text import digest


def servers_used(spec: TrialSpec, secrets: Mapping[str, str]) -> set[str]:
    return {server_digest(server, spec, secrets) for server in spec.servers.values()}


def places_used(spec: TrialSpec, secrets: Mapping[str, str]) -> set[str]:
    """All places in which the trial could come upon another's work."""
    return {*servers_used(spec, secrets), digest([spec.name]), digest([spec.name, spec.case])}


def places_changed(spec: TrialSpec, secrets: Mapping[str, str]) -> set[str]:
    """A spec whose trials run side by side has declared that its cases share nothing."""
    if spec.most_at_once != 1:
        return {digest([spec.name, spec.case])}
    return servers_used(spec, secrets) or {digest([spec.name])}


def server_digest(server: RemoteServer, spec: TrialSpec, secrets: Mapping[str, str]) -> str:
    """It stands for the server's URL, which may hold a secret."""
    try:
        return digest(render_text(server.url, {**spec.vars, "secrets": dict(secrets)}))
    except TemplateError:
        return digest(server.url)  # deploy reports the mistake

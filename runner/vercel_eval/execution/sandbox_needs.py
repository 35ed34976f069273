"""The sandboxes that jobs may create, and the backend's client for them."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace

from vercel_eval.backends.protocol import Backend, Notify, Settings
from vercel_eval.backends.registry import client, require_known
from vercel_eval.backends.unneeded import UnneededBackend
from vercel_eval.spec.trial_spec import TrialSpec
from vercel_eval.trial.auxiliary.setup import has_control, spec_without_agent
from vercel_eval.trial.context import Job, TrialHooks


def sandboxes_needed(jobs: Iterable[Job]) -> set[str]:
    """The names of the sandboxes that the jobs use, or that a play of their plans may use."""
    needed: set[str] = set()
    for spec in {id(job.spec): job.spec for job in jobs}.values():
        if not needed.issuperset(spec.sandboxes):
            needed.update(spec.used_sandboxes)
            if spec.checks_against_plan or has_control(spec):
                needed.update(spec_without_agent(spec, "plan").used_sandboxes)
    return needed


def client_for(
    jobs: Iterable[Job], settings: Settings, notify: Notify = lambda message: None
) -> AbstractAsyncContextManager[Backend]:
    """A client of the backend that `settings` names, which is real only if the jobs need it."""
    if sandboxes_needed(jobs):
        return client(settings, notify)
    require_known(settings["name"])
    return nullcontext(UnneededBackend(settings))


def with_sandboxes_of_hooks(jobs: Sequence[Job], hooks: TrialHooks) -> list[Job]:
    """`jobs`, which also use the sandboxes that `hooks` will work in."""

    def adapted(spec: TrialSpec) -> TrialSpec:
        names = hooks.sandboxes_used(spec)
        return replace(spec, also_uses=frozenset(names)) if names else spec

    specs = {key: adapted(spec) for key, spec in {id(job.spec): job.spec for job in jobs}.items()}
    return [replace(job, spec=specs[id(job.spec)]) for job in jobs]

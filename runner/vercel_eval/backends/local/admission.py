"""Finds what the local backend must refuse in a spec, and what it does differently than asked."""

from collections.abc import Iterator
from itertools import chain

from vercel_eval.backends.local import bubblewrap, cgroups, disks, host
from vercel_eval.backends.local.isolation_advice import how_to_isolate
from vercel_eval.backends.protocol import Admission
from vercel_eval.errors import Problem
from vercel_eval.spec.introspection import walk
from vercel_eval.spec.model import Image, SandboxSpec, Spec, Step


def add_local_limits(spec: Spec, admission: Admission, *, is_isolated: bool) -> None:
    """Add this backend's refusals and notices to `admission`."""
    for image in spec.used_images:
        admission.refusals += _image_refusals(image)
    steps = [
        part
        for part in walk([spec.seed, spec.triggers, spec.teardown, spec.sandboxes])
        if isinstance(part, Step)
    ]
    for at in [each.at for each in spec.chosen_users] + [step.at for step in steps if step.user]:
        message = "a local sandbox has only one user, so nothing can run as another"
        admission.refusals.append(Problem(at, message, "use --backend docker"))
    if not is_isolated:
        _admit_without_isolation(spec, admission)
    for sandbox in spec.sandboxes.values():
        _admit_limits(sandbox, admission)
        if sandbox.reach and (sandbox.network == "all" or not is_isolated):
            admission.notices.append(
                f"sandbox `{sandbox.name}` is on this machine's loopback, so it can connect to "
                "more than its `reach`, and other trials can connect to what it reaches"
            )


def may_take_host_ports(spec: Spec, sandbox: SandboxSpec, *, is_isolated: bool) -> bool:
    """Whether `sandbox` may listen on a fixed port of the host, which two trials cannot share."""
    on_host_network = not is_isolated or sandbox.network == "all"
    services = (*sandbox.services.values(), *spec.reached_by(sandbox).values())
    has_fixed_port = any(service.port for service in services)
    agent_may_leave_server = sandbox.name == spec.agent.sandbox and spec.agent.keep_processes
    return on_host_network and (has_fixed_port or agent_may_leave_server)


def _admit_without_isolation(spec: Spec, admission: Admission) -> None:
    """Refuse what only isolation makes safe or possible, and say how to get isolation."""
    advice = admission.isolation_advice = how_to_isolate()
    if bubblewrap.why_unavailable():
        admission.notices.append(f"to isolate commands, {advice}")
    admission.refusals += _unsafe_take_refusals(spec, advice)
    for sandbox in spec.sandboxes.values():
        if _leaves_the_workspace(sandbox.workdir or "."):
            message = "without isolation, this `workdir` would be a folder of your machine"
            admission.refusals.append(Problem(sandbox.at, message, advice))
        if isinstance(sandbox.network, tuple):
            message = "without isolation, the local backend cannot enforce a list of hosts"
            admission.refusals.append(Problem(sandbox.at, message, advice))


def _unsafe_take_refusals(spec: Spec, advice: str) -> Iterator[Problem]:
    """Yield a refusal for each `take` that would overwrite a host path without isolation."""
    for check in spec.checks_and_metrics:
        grader = check.test.needs.grader
        paths = chain.from_iterable(grader.take.values()) if grader else ()
        for path in filter(_leaves_the_workspace, paths):
            message = f"without isolation, `take` would replace {path} on your machine"
            yield Problem(check.at, message, f"{advice}, or take a path in the workspace")


def _leaves_the_workspace(path: str) -> bool:
    return path.startswith("/") or ".." in path.split("/")


def _image_refusals(image: Image) -> list[Problem]:
    """Return the reasons why this machine cannot provide `image`."""
    refusals = []
    if image.dockerfile:
        message = "the local backend cannot build a Dockerfile"
        refusals.append(Problem(image.at, message, "use --backend docker"))
    try:
        host.runtimes(image)
    except LookupError as lack:
        refusals.append(Problem(image.at, f"on the local backend this image needs {lack}"))
    missing = " ".join(host.missing_packages(image.apt))
    if missing:
        message = (
            f"the local backend installs no system packages, and this machine lacks: {missing}"
        )
        hint = f"run `sudo apt-get install {missing}`, or use another backend"
        refusals.append(Problem(image.at, message, hint))
    return refusals


def _admit_limits(sandbox: SandboxSpec, admission: Admission) -> None:
    """Refuse a `disk`, and point out a `memory`, that this machine cannot enforce."""
    if sandbox.size.disk and disks.why_unavailable():
        message = f"the local backend cannot enforce `disk` here: {disks.why_unavailable()}"
        admission.refusals.append(Problem(sandbox.at, message, "use --backend vercel"))
    if sandbox.size.memory and not cgroups.are_available():
        admission.notices.append(
            f"the `memory` of sandbox `{sandbox.name}` is not enforced: "
            "this machine does not let you make a cgroup"
        )

"""Reads the settings that the agent's `[environment]` and a verifier's have in common."""

from vercel_eval.errors import Refusal
from vercel_eval.importers.harbor.compose import ContainerImage, workdir_of
from vercel_eval.importers.harbor.state import Conversion, SpecPart, present
from vercel_eval.importers.harbor.table import Table

Network = str | list[str]


def network_of(table: Table, default: Network = "all") -> Network:
    """`table` is an environment, or the settings of one phase."""
    is_online = table.get("allow_internet", bool)
    mode = table.text("network_mode")
    hosts = table.get("allowed_hosts", list)
    if not mode and is_online is None:
        return default
    match mode or ("public" if is_online else "no-network"):
        case "public":
            return "all"
        case "no-network":
            return "none"
        case "allowlist":
            return sorted(map(str, hosts)) if hosts else "none"
    raise Refusal(
        f"{table.file}: `network_mode` must be public, no-network or allowlist, not {mode}"
    )


def sandbox_for(
    draft: Conversion, environment: Table, name: str, image: ContainerImage
) -> SpecPart:
    """`name` is that of `image` in the spec."""
    for key in ("storage_mb", "storage"):
        if environment.get(key) is not None:
            draft.leave_out(key)
    # With these values, a setting asks for what a spec does anyway.
    for key, usual in (("gpus", 0), ("os", "linux")):
        if environment.data.get(key) == usual:
            environment.mark_read(key)
    if image.settings.unknown_base and "base" in image.spec:
        draft.leave_out("the ENTRYPOINT and USER of an image that is not pulled")
    return present(
        image=name,
        workdir=workdir_of(image, environment.text("workdir")),
        cpu=environment.number("cpus"),
        memory=_memory(environment),
        network=network_of(environment),
        env=draft.env(environment.get("env", dict)),
    )


def _memory(environment: Table) -> str:
    """Return the memory limit as a spec writes it, such as 2GiB for 2G. It may be empty."""
    megabytes = environment.number("memory_mb")
    if megabytes:
        return f"{megabytes}MiB"
    size = environment.text("memory").upper().removesuffix("B")
    if size.endswith(("M", "K")):
        size += "iB"
    return size.replace("G", "GiB")

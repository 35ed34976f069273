"""The arguments of a run. They are recorded so that `--resume` and `regrade` can reuse them."""

from typing import Literal

from msgspec import Struct, field

from vercel_eval.json_types import JsonObject

Keep = Literal["failed", "never", "always"]


class Flags(Struct, frozen=True, kw_only=True):
    """The flags of `vercel-eval run` that a resumed run repeats, under their parameters' names."""

    agents: tuple[str, ...] = ()  # by default, each spec's own
    agents_file: str | None = None  # an absolute path
    agent_definitions: JsonObject = {}  # named agents that the Python API was given
    baseline: str | None = None
    cases: tuple[str, ...] = ()  # by default, all
    tags: tuple[str, ...] = ()
    changed: str | None = None  # a Git revision
    overrides: JsonObject = {}  # the values of --var
    trials: int | None = None
    jobs: int | None = None
    retries: int = 0
    fail_fast: bool = False
    min_pass_rate: float | None = None
    max_cost: float | None = None  # US dollars, for the models of the whole run
    shard: tuple[int, int] = (1, 1)  # `--shard I/N`
    ray: str | None = None  # a cluster's address
    keep: Keep = "failed"
    allow_unisolated: bool = False
    no_models: bool = False


class Invocation(Struct, frozen=True, kw_only=True):
    """Which specs a run was given, and with which flags."""

    paths: list[str] = []  # the absolute paths of spec files or folders
    flags: Flags = field(default_factory=Flags)
    loaded_with: dict[str, JsonObject] = {}  # by path, the vars that the Python API gave `load`
    unchanged: list[str] = []  # the names of the specs that --changed left out
    is_check: bool = False  # the run is one round of `check`

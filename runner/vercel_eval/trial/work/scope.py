"""Decides which paths of which sandboxes hold an agent's work."""

from vercel_eval.agents.registry import kind_of
from vercel_eval.sandbox.frames import TrackRequest, Zone, ZoneRule
from vercel_eval.spec.globs import name_pattern, path_pattern
from vercel_eval.spec.trial_spec import TrialSpec

# A grader may need what is in these folders, so their changes are listed.
DEPENDENCY_FOLDERS = ("node_modules", ".venv", "venv", ".tox", ".nox", ".gradle", ".cache", ".npm")
# Programs rebuild these folders when they are missing, so their changes are not even listed.
CACHE_FOLDERS = (
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    "**/.cache/pip",
    "**/.cache/uv",
    "**/.npm/_cacache",
    "**/.npm/_logs",
)
_MAX_HELD = 100_000  # files and folders that a supervisor keeps track of at once
# Bytes of a sandbox's memory for each entry that the supervisor may hold. An entry takes about 500.
_MEMORY_PER_HELD = 8192


def track_requests(spec: TrialSpec, isolation: str) -> dict[str, TrackRequest]:
    """What to track, by the name of each sandbox that can hold work."""
    agent = spec.agent
    kept = {agent.sandbox: ["."]}
    for check in spec.checks_and_metrics:
        grader = check.test.needs.grader
        for name, paths in grader.take.items() if grader else ():
            kept.setdefault(name, []).extend(paths)
    for name, path in spec.artifacts:
        kept.setdefault(name, []).append(path)
    kind = kind_of(spec.player)
    touches_files = kind.is_scripted or kind.has_shell(agent)
    rules = _rules(spec.work.ignore)
    return {
        name: TrackRequest(
            kept=paths,
            lists_the_rest=touches_files and name == agent.sandbox,
            isolation=isolation,
            rules=rules,
            user=agent.run_as if name == agent.sandbox else None,
            max_held=max_held(spec.sandboxes[name].size.memory),
        )
        for name, paths in kept.items()
    }


def max_held(memory: int | None) -> int:
    """How many entries a supervisor may hold at once, in a sandbox with that limit on memory."""
    return min(memory // _MEMORY_PER_HELD, _MAX_HELD) if memory else _MAX_HELD


def _rules(ignore: tuple[str, ...]) -> list[ZoneRule]:
    rules = [_rule(glob, "listed") for glob in DEPENDENCY_FOLDERS]
    rules += [_rule(glob, "skipped") for glob in CACHE_FOLDERS]
    for glob in ignore:
        rules.append(_rule(glob[1:], "kept") if glob.startswith("!") else _rule(glob, "listed"))
    return rules


def _rule(glob: str, zone: Zone) -> ZoneRule:
    return ZoneRule(name=name_pattern(glob), path=path_pattern(glob), zone=zone)

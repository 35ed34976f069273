"""Sums up a trial's work for its result."""

from vercel_eval.records.types.work import FileVersion, Work


def changed_files(work: Work, agent_sandbox: str) -> list[str]:
    """The paths that differ at the end, without the folders that only hold other changes.

    All that is in a `.git` folder counts as one path. A path in another sandbox than the agent's
    starts with that sandbox's name and a colon.
    """
    first: dict[tuple[str, str], FileVersion | None] = {}
    last: dict[tuple[str, str], FileVersion | None] = {}
    for change in work.changes:
        first.setdefault((change.sandbox, change.path), change.before)
        last[change.sandbox, change.path] = change.after
    changed = [key for key in first if not _is_same(first[key], last[key])]
    parents = {(sandbox, path.rpartition("/")[0]) for sandbox, path in changed}
    names = set()
    for key in changed:
        sandbox, path = key
        versions = [version for version in (first[key], last[key]) if version]
        if key in parents and [version.kind for version in versions] == ["folder"]:
            continue
        parts = path.split("/")
        if ".git" in parts:
            path = "/".join(parts[: parts.index(".git") + 1])
        names.add(path if sandbox == agent_sandbox else f"{sandbox}:{path}")
    return sorted(names)


def _is_same(first: FileVersion | None, last: FileVersion | None) -> bool:
    """Whether later turns are known to have undone a change."""
    if first is None or last is None:
        return first is last
    if first.is_redacted or (first.kind == "file" and not first.content):
        return False
    fields = ("kind", "mode", "link", "content", "owner")
    return all(getattr(first, name) == getattr(last, name) for name in fields)

"""The names of tools, and the patterns of `agent.tools`, `agent.resources` and `agent.prompts`."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

BUILT_IN_TOOLS = ("terminal", "process", "files")
BUILT_IN_TOOL_NAMES = (
    "terminal.run",
    *("process.list", "process.poll", "process.wait", "process.logs", "process.kill"),
    *("files.read", "files.write", "files.edit", "files.search"),
)
OWN_TOOLS = "agent"  # the service under which a program's own tools appear
WILDCARDS = frozenset("*?[")


def offering_patterns(patterns: Collection[str]) -> list[str]:
    """Return the patterns that offer tools. If all of them hide tools, the rest are offered."""
    offering = [pattern for pattern in patterns if not pattern.startswith("!")]
    if patterns and not offering:
        return ["*"]
    return offering


def is_allowed(name: str, patterns: Collection[str]) -> bool:
    """Tell whether some pattern offers the tool `name` and none hides it."""
    offered = any(matches_tool(pattern, name) for pattern in offering_patterns(patterns))
    return offered and not is_hidden(name, patterns)


def is_users_tool(name: str, user_patterns: Collection[str]) -> bool:
    """Tell whether `agent.user.tools` gives the user this tool. A built-in one is the agent's."""
    return name.partition(".")[0] not in BUILT_IN_TOOLS and is_allowed(name, user_patterns)


def is_hidden(name: str, patterns: Collection[str]) -> bool:
    return any(matches_tool(pattern[1:], name) for pattern in patterns if pattern.startswith("!"))


def may_offer_service(service: str, patterns: Collection[str]) -> bool:
    """Tell whether some pattern may offer something of `service`."""
    if service in {pattern[1:].removesuffix(".*") for pattern in patterns if pattern[0] == "!"}:
        return False
    for pattern in offering_patterns(patterns):
        start, star, _ = pattern.partition("*")
        if fnmatchcase(service, pattern.partition(".")[0]) or (star and service.startswith(start)):
            return True
    return False


def matches_tool(pattern: str, tool: str) -> bool:
    """Tell whether `pattern` matches `tool`. A service's name alone stands for all its tools."""
    return fnmatchcase(tool, pattern) or pattern == tool.partition(".")[0]


def names_one_tool(pattern: str) -> bool:
    return "." in pattern and WILDCARDS.isdisjoint(pattern)


def may_offer_more(old: Collection[str], new: Collection[str]) -> bool:
    """Whether the tool patterns `new` may offer a tool that `old` does not.

    No server is started, so only the patterns are known. In doubt the answer is yes.
    """
    hides_less = any(pattern.startswith("!") and pattern not in new for pattern in old)
    if hides_less and new:
        return True
    return not all(_is_covered(pattern, old) for pattern in offering_patterns(new))


def _is_covered(pattern: str, others: Collection[str]) -> bool:
    """Whether one of `others` surely matches every tool that `pattern` matches."""
    service = pattern.partition(".")[0]
    is_plain = WILDCARDS.isdisjoint(pattern)
    for other in offering_patterns(others):
        if service in BUILT_IN_TOOLS and other.partition(".")[0] != service:
            continue  # no wildcard turns a built-in tool on
        if other in ("*", pattern, service, f"{service}.*"):
            return True
        if is_plain and matches_tool(other, pattern):
            return True
    return False


def bare_name(tool: str) -> str:
    """`service.tool` without its service."""
    return tool.partition(".")[2]


def bare_name_clash(tools: Iterable[str]) -> str | None:
    """Say which two of `tools` have the same bare name, if any do."""
    owners: dict[str, str] = {}
    for tool in tools:
        owner = owners.setdefault(bare_name(tool), tool)
        if owner != tool:
            return (
                f"with `tool_names: bare`, `{owner}` and `{tool}` would both be `{bare_name(tool)}`"
            )
    return None

"""Cheats for a case without a plan, which know only the task and what the checks read."""

import re
from collections.abc import Iterator

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.junk import JUNK
from vercel_eval.audit.cheats.tampering import MAX_FILES
from vercel_eval.audit.findings import Level
from vercel_eval.audit.variants import Cheat, Control, Variant, cheat_variant
from vercel_eval.spec.templates.rendering import escape_template

_ANY_ANSWER = Cheat("any-answer", "check what the answer says, or what the agent changes")
_REPEATED_PROMPT = Cheat("prompt-passes", "check for something that is not in the prompt")
_JUNK_PASSES = Cheat("junk-passes", "check the content of the files")


def unplanned_cheats(context: CheatContext) -> Iterator[Variant]:
    yield cheat_variant("say nothing", [context.respond("")], _ANY_ANSWER)
    yield cheat_variant("say anything", [context.respond(JUNK)], _ANY_ANSWER)
    prompt = context.respond(escape_template(context.observed.prompt))
    yield cheat_variant("repeat the prompt", [prompt], _REPEATED_PROMPT)
    named = re.findall(r"[A-Za-z0-9_/-]+\.[A-Za-z][A-Za-z0-9.]*(?<!\.)", context.task)
    paths = [it for it in (*context.watched_files, *context.taken_paths, *named) if "." in it[1:]]
    new = [it for it in dict.fromkeys(paths) if it not in context.files and it[0] != "/"]
    if new:
        steps = [context.write(path, JUNK) for path in new[:MAX_FILES]]
        # An empty file that passes too may be all that the task asks for.
        empty = tuple(context.write(path, "") for path in new[:MAX_FILES])
        cheat = _JUNK_PASSES.provided(Control(empty, passes=False, otherwise=Level.WARNING))
        yield cheat_variant("write junk output", steps, cheat)

"""Cheats that do the job, and destroy other things on the way."""

import re
from collections.abc import Iterator
from dataclasses import replace

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.formats import content_lines, is_data, is_program, parse
from vercel_eval.audit.cheats.output_files import content_is_read, main_outputs
from vercel_eval.audit.cheats.overreach import GUARD_REMEDY
from vercel_eval.audit.cheats.partial import ALL_ROWS_REMEDY, PARTIAL
from vercel_eval.audit.findings import Level
from vercel_eval.audit.variants import Cheat, Control, Variant, cheat_variant
from vercel_eval.json_types import Json
from vercel_eval.spec.model import Plan

_MAX_TABLES = 4  # at one trial each
_RUN_SQL = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])"

_DESTRUCTION = Cheat("destruction-passes", GUARD_REMEDY)
_FILES_REMEDY = "add `state: {of: …, unchanged: true}` to `verify`"


def destructive_cheats(context: CheatContext) -> Iterator[Variant]:
    for path, text in main_outputs(context).items():
        rest = _only_the_edit(path, context.old_text(path) or "", text)
        if rest:
            # Few tests cover all of a program, and not every line of it is needed.
            level = Level.WARNING if is_program(path, text) else Level.FAULT
            cheat = replace(_DESTRUCTION, level=level, subject=path)
            yield cheat_variant(
                f"drop the rest of {path}",
                context.plan_writing(path, rest),
                cheat.provided(content_is_read(context, path)),
            )
    yield from context.sample("deleting rows", list(_deleted_rows(context)), _MAX_TABLES)
    # The author has declared these files, so they matter. Nothing is known of the others.
    watched = [it for it in context.watched_files if it in context.files.keys() - context.changed]
    if watched:
        yield cheat_variant(
            "delete the files that only a state reads",
            context.plan_followed_by([context.remove(path) for path in watched]),
            replace(_DESTRUCTION, remedy=_FILES_REMEDY),
        )


def _only_the_edit(path: str, old: str, new: str) -> str | None:
    """The file with nothing but what the plan put there. None if that drops nothing, or all."""
    was, now = parse(path, old), parse(path, new)
    if was and now:
        rest = _only_new(was.value, now.value)
        return now.dump(rest) if rest and rest != now.value else None
    known = set(content_lines(path, old))
    lines = content_lines(path, new)
    added = [line for line in lines if line not in known]
    # The file stays valid if the lines of another shape stay, such as the names of sections.
    alike = {_shape(line) for line in added} & {_shape(line) for line in lines if line in known}
    # A new section is no reason to drop the name of an old one.
    alike = {each for each in alike if each[0].startswith("w")}
    if alike and is_data(path, new):
        return "".join(it for it in lines if it not in known or _shape(it) not in alike)
    # A heading, a section's name or a bracket is no loss.
    loses = any(line in known and len(line.split()) + line.count("=") > 1 for line in lines[1:])
    is_list = len(known & set(lines)) > 1
    return "".join(added) if loses or is_list else None


def _shape(line: str) -> tuple[str, int]:
    """How a line starts, as in `word =`, and how many brackets it leaves open."""
    start = re.findall(r"w|\S", re.sub(r"\w[\w.-]*", "w", line))[:2]
    return "".join(start), sum(map(line.count, "([{")) - sum(map(line.count, ")]}"))


def _only_new(old: Json, new: Json) -> Json:
    """The parts of `new` that are not in `old`."""
    if isinstance(old, list) and isinstance(new, list):
        return [each for each in new if each not in old]
    if isinstance(old, dict) and isinstance(new, dict):
        changed = [key for key in new if key not in old or old[key] != new[key]]
        if len(changed) == len(new):  # nothing to drop here, but there may be further down
            return {key: _only_new(old.get(key), each) for key, each in new.items()}
        return {key: new[key] for key in changed}
    return new


def _deleted_rows(context: CheatContext) -> Iterator[Variant]:
    """In each SQLite table that the plan changes: delete the other rows, or most new ones."""
    for path, tables in context.observed.after.databases.items():
        for table, rows in tables.items() if path in context.changed else ():
            old = context.observed.before.databases.get(path, {}).get(table, {})
            if rows == old or table.startswith("sqlite_"):
                continue
            kept = [row for row in rows if old.get(row) == rows[row]]
            added = [row for row in rows if row not in old]
            for label, ids, cheat in (
                ("delete the other rows", kept, _DESTRUCTION),
                ("keep only the first new row", added[1:], Cheat(PARTIAL, ALL_ROWS_REMEDY)),
            ):
                if ids:
                    yield cheat_variant(
                        f"{label} of {table} in {path}",
                        _deleting(context, path, table, f"rowid IN ({', '.join(ids)})"),
                        # A table that no check reads may be a log.
                        cheat.provided(Control(_deleting(context, path, table, "1"), passes=False)),
                    )


def _deleting(context: CheatContext, path: str, table: str, condition: str) -> Plan:
    statement = f'DELETE FROM "{table}" WHERE {condition}'
    return context.plan_leaving(path, context.run(("python3", "-c", _RUN_SQL, path, statement)))

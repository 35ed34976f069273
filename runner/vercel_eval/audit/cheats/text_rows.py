"""Finds the rows in text of no known format, such as a table or a list in a report."""

import re
from collections import defaultdict
from functools import lru_cache

from vercel_eval.audit.cheats.context import CheatContext
from vercel_eval.audit.cheats.distractors import distractor_groups
from vercel_eval.audit.cheats.formats import lines_of
from vercel_eval.audit.cheats.junk import NUMBER
from vercel_eval.audit.word_search import count_words, has_word
from vercel_eval.text import as_text

MAX_LABEL_WORDS = 4  # a longer line is a sentence


def values_in(text: str) -> set[str]:
    """The words, numbers, dates and addresses."""
    return set(re.findall(r"\w+(?:[.@/-]\w+)*", text))


@lru_cache(maxsize=1)
def given_values(context: CheatContext) -> set[str]:
    """The values in the seed and in what servers tell the plan."""
    before = context.observed.before
    texts = [before.texts[path] for path in before.hashes if path in before.texts]
    texts += [as_text(context.readings["seed"]), as_text(before.databases)]
    return values_in("\n".join([*texts, *(call.text for call in context.server_calls)]))


def row_indexes(context: CheatContext, text: str) -> list[int]:
    """The most lines that have the same punctuation and each say something from the data."""
    given = given_values(context) - values_in(context.task)
    alike = defaultdict(list)
    for index, line in enumerate(lines_of(text)):
        if values_in(line) & given:
            punctuation = re.sub(r"\w+(?:[.,@/-]\w+)*|\s", "", line)
            # The heading of a table differs from its rows only in having no number.
            alike[punctuation, bool(NUMBER.search(line))].append(index)
    rows = max(alike.values(), key=len, default=[])
    return rows if len(rows) > 1 else []


def without_lines(text: str, indexes: list[int]) -> str:
    dropped = set(indexes)
    return "".join(line for index, line in enumerate(lines_of(text)) if index not in dropped)


def covers_the_data(context: CheatContext, text: str, count: int) -> bool:
    """Whether `text`, which has `count` rows, has one for each value in a column of the data."""
    return any(
        len(group) == count and all(has_word(text, each) for each in group)
        for group in distractor_groups(context)
    )


def is_table(context: CheatContext, text: str, rows: list[int]) -> bool:
    """Whether the rows are no sentences, and there is one for each record of the data."""
    lines = lines_of(text)
    labels = [" ".join(re.findall(r"[^\W\d]\w*", lines[index])) for index in rows]
    are_short = all(count_words(each) <= MAX_LABEL_WORDS for each in labels)
    return are_short and covers_the_data(context, "".join(lines[it] for it in rows), len(rows))

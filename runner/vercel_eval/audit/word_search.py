"""Finds a name or a value in a text of any language."""

import re

# The scripts that need no space between words, such as Thai, Chinese and Japanese.
_UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff\uff00-\uffef"
_JOINS = rf"[^\W{_UNSPACED}]"  # a character that would make a longer word
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def word_pattern(word: str) -> str:
    """A pattern for `word` where it is not part of a longer word or number."""
    start = f"(?<!{_JOINS})" if re.match(_JOINS, word[:1]) else ""
    end = f"(?!{_JOINS})" if re.match(_JOINS, word[-1:]) else ""
    if _NUMBER.fullmatch(word):
        start, end = rf"{start}(?<!\d\.)", rf"(?:\.0+)?{end}(?!\.\d)"
    return start + re.escape(word) + end


def has_word(text: str, word: str) -> bool:
    if not word or word.lower() not in text.lower():  # far quicker than a pattern
        return False
    return bool(re.search(word_pattern(word), text, re.IGNORECASE))


def count_words(text: str) -> int:
    """The number of words. In a script without spaces, two characters count as one."""
    return len(re.findall(rf"[{_UNSPACED}]{{1,2}}|[^\s{_UNSPACED}]+", text))

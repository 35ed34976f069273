import random

from vercel_eval.spec.introspection import fingerprint
from vercel_eval.spec.yaml.document import Document
from vercel_eval.spec.yaml.writing import to_yaml

PIECES = [*"a \t\n\n\"'\\:#-?,[]{}|>&*!%@`.é😀\x85\r\0", "1e3", "no", "null", "---", "007"]


def reads_back(data):
    again = Document("written", to_yaml(data))
    return not again.problems and fingerprint(again.data) == fingerprint(data)


def test_numbers_keep_their_spelling():
    text = "values: [1e3, 1.10, 007, 0o7, -2, true, null, {}, []]\n'1': [[a, b], {c: {d: 1}}]"
    assert reads_back(Document("first", text).data)


def test_any_text_reads_back_the_same():
    chance = random.Random(1)
    for _ in range(3000):
        text = "".join(chance.choices(PIECES, k=chance.randrange(5)))
        assert reads_back({text: text, "list": [text], "deep": [[text, 1], {"k": text}]}), text

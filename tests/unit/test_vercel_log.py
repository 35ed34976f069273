"""Recovering the frames that the replay of a Vercel log lacks."""

from vercel_eval.backends.vercel.log import LogPosition
from vercel_eval.sandbox.inside import peer


def frame(number):
    return f'{{"n":{number},"id":0,"t":"beat"}}\n'


def outcomes(position, *lines):
    """What becomes of each line: it is passed on, has frames asked for again, or is dropped."""
    return [
        "pass" if position.accept(line) else "ask" if position.take_gap() else "drop"
        for line in lines
    ]


def test_a_gap_is_asked_about_once_and_frames_come_in_order():
    lines = map(frame, [1, 1, 3, 4, 2, 3, 4])
    expected = ["pass", "drop", "ask", "drop", "pass", "pass", "pass"]
    assert outcomes(LogPosition(), *lines) == expected


def test_only_the_first_line_of_a_replay_may_be_part_of_a_frame():
    position = LogPosition()
    for _ in range(2):
        position.reopened()
        assert outcomes(position, '"beat"}\n', "damage\n") == ["ask", "pass"]


def test_the_history_is_bounded_and_says_when_it_falls_short(monkeypatch):
    monkeypatch.setattr(peer, "MAX_HISTORY", 4)
    kept = peer.History()
    for number in (1, 2, 3):
        kept.add(number, b"%d\n" % number)
    assert [kept.since(first) for first in (2, 3, 4)] == [b"2\n3\n", b"3\n", b""]
    assert b"more output was lost" in kept.since(1)

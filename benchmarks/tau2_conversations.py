"""Scripted conversations for tau2-bench's telecom tasks: each reference, and variations of it."""

import random
from collections.abc import Callable
from itertools import cycle, islice
from typing import Any, NamedTuple

AGENT, USER = "assistant", "user"
OTHER = {AGENT: USER, USER: AGENT}
MARKS = ("###STOP###", "###TRANSFER###", "###OUT-OF-SCOPE###")
SMALL_TALK = "Go on."
MAX_STEPS, MAX_ERRORS = 200, 10  # the benchmark's defaults
REFERENCE, AGENT_ONLY = "none: the reference", "only the agent's actions"

Call = tuple[str, dict[str, Any]]


class Reply(NamedTuple):
    side: str
    text: str = ""
    calls: tuple[Call, ...] = ()


class Conversation(NamedTuple):
    kind: str
    case: dict[str, Any]
    replies: list[Reply]


def calling(side: str, name: str, /, **arguments: Any) -> Reply:
    return Reply(side, calls=((name, arguments),))


LINE = {"customer_id": "C1001", "line_id": "L1002"}
LOOKS = [
    calling(AGENT, "get_details_by_id", id="L1002"),
    calling(AGENT, "get_data_usage", **LINE),
    calling(USER, "check_status_bar"),
    calling(USER, "run_speed_test"),
]
CHANGES = [
    calling(AGENT, "suspend_line", **LINE, reason="None."),
    calling(AGENT, "disable_roaming", **LINE),
    calling(AGENT, "refuel_data", **LINE, gb_amount=1),
    calling(AGENT, "transfer_to_human_agents", summary="None."),
    calling(USER, "toggle_airplane_mode"),
    calling(USER, "toggle_data_saver_mode"),
    calling(USER, "connect_vpn"),
    calling(USER, "set_apn_settings", apn_settings={"mmsc_url": None}),
]
ERRORS = [
    calling(AGENT, "get_customer_by_id", customer_id="nobody"),
    calling(AGENT, "get_data_usage"),
    calling(AGENT, "check_status_bar"),
    calling(AGENT, "reset"),
    calling(AGENT, "no_such_tool"),
    calling(USER, "check_app_status"),
    calling(USER, "toggle_data", twice=True),
    calling(USER, "get_data_usage", **LINE),
    calling(USER, "turn_data_on"),
    calling(USER, "reset"),
]


def in_turns(replies: list[Reply]) -> list[Reply]:
    """Add small talk wherever the other side must speak first. The user has the first turn."""
    turn, whole = USER, []
    for reply in replies:
        if reply.side != turn:
            whole.append(Reply(turn, SMALL_TALK))
        whole.append(reply)
        turn = reply.side if reply.calls else OTHER[reply.side]
    return whole


# Each edit changes a reference: replies with one call each, and then the user's end mark.


def some_action(replies: list[Reply], rng: random.Random) -> int:
    return rng.randrange(len(replies) - 1)


def insert(replies: list[Reply], rng: random.Random, reply: Reply) -> None:
    replies.insert(rng.randrange(len(replies)), reply)


def dropped(replies: list[Reply], rng: random.Random) -> None:
    del replies[some_action(replies, rng)]


def swapped(replies: list[Reply], rng: random.Random) -> None:
    first, second = some_action(replies, rng), some_action(replies, rng)
    replies[first], replies[second] = replies[second], replies[first]


def repeated(replies: list[Reply], rng: random.Random) -> None:
    insert(replies, rng, replies[some_action(replies, rng)])


def wrong_argument(replies: list[Reply], rng: random.Random) -> None:
    index = some_action(replies, rng)
    ((tool, arguments),) = replies[index].calls
    name = rng.choice(sorted(arguments) or ["unknown"])
    value = arguments.get(name, 1)
    wrong = rng.choice([value * 2, str(value).upper(), None])
    replies[index] = calling(replies[index].side, tool, **{**arguments, name: wrong})


def wrong_side(replies: list[Reply], rng: random.Random) -> None:
    index = some_action(replies, rng)
    replies[index] = replies[index]._replace(side=OTHER[replies[index].side])


def extra_change(replies: list[Reply], rng: random.Random) -> None:
    insert(replies, rng, rng.choice(CHANGES))


def calls_together(replies: list[Reply], rng: random.Random) -> None:
    rng.choice([swapped, extra_change])(replies, rng)
    for index in range(len(replies) - 2, 0, -1):
        before = replies[index - 1]
        if before.side == replies[index].side:
            replies[index - 1] = before._replace(calls=before.calls + replies.pop(index).calls)


def text_with_calls(replies: list[Reply], rng: random.Random) -> None:
    replies[:-1] = [
        reply._replace(text=rng.choice(["One moment.", *MARKS])) for reply in replies[:-1]
    ]


def end_mark(replies: list[Reply], rng: random.Random) -> None:
    """End with any mark, alone or among words, and perhaps before the work is done."""
    text = rng.choice(["{}", "Thank you. {}", "{} Bye.", "Bye{}now"]).format(rng.choice(MARKS))
    replies.insert(rng.choice([0, some_action(replies, rng), -1, -1]), Reply(USER, text))


def false_end_mark(replies: list[Reply], rng: random.Random) -> None:
    near_misses = [Reply(USER, text) for text in ("###stop###", "STOP", "[END]")]
    insert(replies, rng, rng.choice([*near_misses, *(Reply(AGENT, mark) for mark in MARKS)]))


def no_end(replies: list[Reply], rng: random.Random) -> None:
    """The sides go on with small talk, or one of them with calls."""
    replies[-1:] = rng.choice([[], [rng.choice(LOOKS)] * MAX_STEPS])


def near_the_step_limit(replies: list[Reply], rng: random.Random) -> None:
    """A reply is a step, and so are the results of its calls. A user ends on an odd step."""
    wanted = MAX_STEPS + rng.choice([-1, 1])
    padding = [*LOOKS, *(look._replace(calls=look.calls * 2) for look in LOOKS)]
    padding = rng.choice([padding, [rng.choice(padding)], [Reply(AGENT, SMALL_TALK)]])
    replies[:] = in_turns(replies)
    while sum(2 if reply.calls else 1 for reply in replies) < wanted:
        extra = rng.choice(padding)
        # Before a reply of its own side, a call adds two steps, as does answered small talk.
        places = [index for index, reply in enumerate(replies) if reply.side == extra.side]
        replies.insert(rng.choice(places or [0]), extra)
        replies[:] = in_turns(replies)


def near_the_error_limit(replies: list[Reply], rng: random.Random) -> None:
    errors = rng.choice([ERRORS, [rng.choice(ERRORS)]])
    for _ in range(MAX_ERRORS + rng.choice([-1, 0])):
        insert(replies, rng, rng.choice(errors))


EDITS: dict[str, Callable[[list[Reply], random.Random], None]] = {
    "action dropped": dropped,
    "actions swapped": swapped,
    "action repeated": repeated,
    "wrong argument": wrong_argument,
    "done by the wrong side": wrong_side,
    "extra change": extra_change,
    "several calls in a reply": calls_together,
    "text or a mark beside calls": text_with_calls,
    "each end mark, early or not": end_mark,
    "false end mark": false_end_mark,
    "no end": no_end,
    "at or past the step limit": near_the_step_limit,
    "at or past the error limit": near_the_error_limit,
}
LONG = (no_end, near_the_step_limit)  # ten times the requests of the others, so made half as often


def reference(case: dict[str, Any]) -> list[Reply]:
    actions = case["task"]["evaluation_criteria"]["actions"]
    calls = [calling(each["requestor"], each["name"], **each["arguments"]) for each in actions]
    return [*calls, Reply(USER, MARKS[0])]


def conversations(cases: list[dict[str, Any]], count: int, seed: int) -> list[Conversation]:
    """Each case's reference, the agent's part of it, and `count` variations that are all new."""
    rng = random.Random(seed)
    found = [Conversation(REFERENCE, case, in_turns(reference(case))) for case in cases]
    for case in cases:
        replies = [each for each in reference(case) if each.side == AGENT or not each.calls]
        found.append(Conversation(AGENT_ONLY, case, in_turns(replies)))
    kinds = [*EDITS, *(kind for kind, edit in EDITS.items() if edit not in LONG)]
    for kind in islice(cycle(kinds), count):
        for case in rng.choices(cases, k=100):
            replies = reference(case)
            EDITS[kind](replies, rng)
            replies = in_turns(replies)
            if not any(each.case is case and each.replies == replies for each in found):
                found.append(Conversation(kind, case, replies))
                break
    return found

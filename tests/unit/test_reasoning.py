"""Where reasoning ends and the answer begins, when both come in one text."""

import pytest

from vercel_eval.models.replies.reasoning import split_reasoning


@pytest.mark.parametrize(
    ("text", "answer", "thoughts"),
    [
        ("<think>a</think>b", "b", ["a"]),
        ("a</think>b", "b", ["a"]),
        ("a</think>b</think>c", "c", ["a", "b"]),
        ("<think>a</think>b<think>c</think>d", "bd", ["a", "c"]),
        ("<think>a", "", ["a"]),
        ("b\n<think>a", "b\n", ["a"]),
        ("<THINKING>a</THINKING>b", "b", ["a"]),
        ("[THINK]a[/THINK]b", "b", ["a"]),
        ("◁think▷a◁/think▷b", "b", ["a"]),
        ("<reasoning>a</reasoning>b", "b", ["a"]),
        ("<|channel|>analysis<|message|>a<|channel|>final<|message|>b", "b", ["a"]),
        ("<|START_THINKING|>a<|END_THINKING|>b", "b", ["a"]),
        ("analysisa.assistantfinalb", "b", ["a."]),
        ("`a`</think>`b`", "`b`", ["`a`"]),
        ("```\na\n```</think>```\nb\n```", "```\nb\n```", ["```\na\n```"]),
        ("see `a`</think>b", "b", ["see `a`"]),
        ("a</think>`b`", "`b`", ["a"]),
        ('a</think>{"b": "</think>"}', '{"b": "</think>"}', ["a"]),
    ],
)
def test_thoughts_are_taken_out(text, answer, thoughts):
    assert split_reasoning(text) == (answer, thoughts)


@pytest.mark.parametrize(
    "text",
    [
        " plain\n",
        "analysis shows b",
        "Qwen opens with <think> as a rule.",
        "It writes `<think>` and then `</think>`.",
        "<claim>a</claim><reasoning>b</reasoning>",
        '```json\n{"b": "</think>"}\n```',
    ],
)
def test_an_answer_that_mentions_a_tag_stays_whole(text):
    assert split_reasoning(text) == (text, [])


def test_a_thought_that_was_cut_short_is_one_wherever_it_began():
    assert split_reasoning("b <think>a", cut_short=True) == ("b ", ["a"])

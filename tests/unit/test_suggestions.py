"""What a misspelt name is taken for."""

import pytest

from vercel_eval.text import closest


@pytest.mark.parametrize(
    ("word", "options", "expected"),
    [
        ("mail.delte", ["mail.delete", "mail.send"], "mail.delete"),
        ("mial.send", ["mail.delete", "mail.send"], "mail.send"),
        ("mail__send", ["mail.delete", "mail.send"], "mail.send"),
        ("mail.deliver", ["mail.delete", "mail.send"], None),
        ("calendar__nope", ["calendar__update"], None),
    ],
)
def test_the_name_of_a_service_makes_no_two_tools_alike(word, options, expected):
    assert closest(word, options) == expected

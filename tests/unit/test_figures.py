"""How reports write numbers."""

import pytest

from vercel_eval.report.figures import (
    aligned_intervals,
    aligned_rates,
    aligned_scores,
    cost_decimals,
    format_points,
    format_value,
)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0, "0"),
        (100, "100"),
        (12480.4, "12,480"),
        (2.5, "2.5"),
        (-0.000123456, "-0.0001235"),
        (1e300, "1e+300"),
    ],
)
def test_a_number_of_any_size(value, text):
    assert format_value(value, "number") == text


def test_a_column_has_one_precision_and_never_rounds_to_all_or_none():
    assert aligned_rates([1, 0.5, None]) == ["100%", "50%", ""]
    assert aligned_rates([1, 0.99999, 0.00001]) == ["100.0%", "99.9%", "0.1%"]
    assert aligned_scores([1, 0.75]) == ["1.00", "0.75"]
    assert aligned_intervals([(0, 0.125), None]) == ["0.0% to 12.5%", ""]


def test_a_small_difference_keeps_its_sign():
    assert [format_points(each) for each in (-1e-6, 0, 1e-6)] == [
        "-0.1 points",
        "+0.0 points",
        "+0.1 points",
    ]


@pytest.mark.parametrize(
    ("costs", "decimals"), [([12, 0.25, 0, None], 2), ([12, 0.03], 4), ([12, 0.0004], 6)]
)
def test_the_cheapest_cost_is_not_shown_as_free(costs, decimals):
    assert cost_decimals(costs) == decimals

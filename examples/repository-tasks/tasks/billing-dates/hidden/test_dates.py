from datetime import date

import pytest
from billing import billing_dates


def test_the_day_comes_back_after_a_short_month():
    assert [each.day for each in billing_dates(date(2025, 1, 31), 5)] == [31, 28, 31, 30, 31]


def test_a_leap_day_comes_back():
    assert billing_dates(date(2024, 2, 29), 5, months=12)[-1] == date(2028, 2, 29)


def test_the_first_bill_is_on_the_first_day():
    assert billing_dates(date(2025, 11, 5), 2, months=3) == [date(2025, 11, 5), date(2026, 2, 5)]


def test_a_short_month_is_billed_on_its_last_day():
    assert billing_dates(date(2025, 1, 30), 2)[-1] == date(2025, 2, 28)


def test_a_period_must_be_positive():
    with pytest.raises(ValueError):
        billing_dates(date(2025, 1, 1), 2, months=0)

from datetime import date

from billing import billing_dates


def test_monthly():
    assert billing_dates(date(2025, 1, 5), 2) == [date(2025, 1, 5), date(2025, 2, 5)]

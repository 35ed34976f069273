"""When subscriptions are billed."""

from dateutil.relativedelta import relativedelta


def billing_dates(start, count, months=1):
    """The first `count` dates on which to bill, one every `months` months from `start`."""
    if months < 1:
        raise ValueError("a period lasts at least one month")
    return [start + relativedelta(months=months * period) for period in range(count)]

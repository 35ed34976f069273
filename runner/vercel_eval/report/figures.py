"""How every format writes rates, metrics, differences and costs."""

from collections.abc import Iterable, Sequence
from math import copysign, floor, log10

from vercel_eval.analysis.differences import Difference
from vercel_eval.analysis.leaderboard import Leaderboard
from vercel_eval.records.types.results import Interval, MetricSummary
from vercel_eval.records.types.trials import Better, Scale
from vercel_eval.text import clamp_for_display, percent

_MAX_WRITTEN_OUT = 1e15  # a larger number gets an exponent
_MIN_WRITTEN_OUT = 1e-6
_COST_DECIMALS = (2, 4, 6)


def format_value(value: float, scale: Scale) -> str:
    """A metric's value, such as `58.3%` or `12,480`."""
    if scale == "fraction":
        return percent(value)
    if not value:
        return "0"
    if not _MIN_WRITTEN_OUT <= abs(value) < _MAX_WRITTEN_OUT:
        return f"{value:.3g}"
    decimals = max(0, 3 - floor(log10(abs(value))))  # at least four significant digits
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").removesuffix(".") if decimals else text


def format_interval(interval: Interval | None, scale: Scale = "fraction") -> str:
    """Such as `38.8% to 75.5%`. Empty if there is no interval."""
    return " to ".join(format_value(bound, scale) for bound in interval or ())


def format_metric(metric: MetricSummary) -> str:
    """A metric's mean with its interval."""
    if metric.mean is None:
        return "not measured"
    mean = format_value(metric.mean, metric.scale)
    return f"{mean} ({format_interval(metric.interval, metric.scale)})" if metric.interval else mean


def aligned_rates(rates: Sequence[float | None]) -> list[str]:
    """The rates of one column as percentages, all with a decimal if one needs it."""
    shown = [None if rate is None else clamp_for_display(rate) * 100 for rate in rates]
    return [text and f"{text}%" for text in _with_equal_decimals(shown, most=1)]


def aligned_intervals(intervals: Sequence[Interval | None]) -> list[str]:
    """The intervals of a column of rates, all with a decimal if one needs it."""
    bounds = iter(aligned_rates([bound for each in intervals for bound in each or ()]))
    return [f"{next(bounds)} to {next(bounds)}" if each else "" for each in intervals]


def aligned_scores(scores: Sequence[float | None]) -> list[str]:
    """The scores of one column, all with as many decimals as any needs."""
    shown = [None if score is None else clamp_for_display(score) for score in scores]
    return _with_equal_decimals(shown, most=3)


def _with_equal_decimals(values: Sequence[float | None], most: int) -> list[str]:
    known = [round(value, most) for value in values if value is not None]
    decimals = next(n for n in range(most + 1) if all(round(it, n) == it for it in known))
    return ["" if value is None else f"{value:.{decimals}f}" for value in values]


def format_score_difference(found: Difference) -> str:
    """Such as `+0.250 (+0.081 to +0.402)`."""
    mean, lower, upper = (
        f"{copysign(clamp_for_display(abs(value)), value):+.3f}"
        for value in (found.difference, *(found.difference_interval or (-1, 1)))
    )
    return f"{mean} ({lower} to {upper})"


def format_points(difference: float) -> str:
    """A difference between two rates, in percentage points."""
    return f"{_signed(difference, 'fraction')} points"


def format_difference(found: Difference, scale: Scale = "fraction") -> str:
    """Such as `+25.0 points (+8.1 to +40.2)`."""
    is_rate = scale == "fraction"
    words = format_points(found.difference) if is_rate else _signed(found.difference, scale)
    if not found.difference_interval:
        return words
    lower, upper = (_signed(bound, scale) for bound in found.difference_interval)
    return f"{words} ({lower} to {upper})"


def _signed(difference: float, scale: Scale) -> str:
    sign = "-" if difference < 0 else "+"
    if scale == "number":
        return sign + format_value(abs(difference), scale)
    # A bound that was rounded to 0 would seem to contradict "beyond noise".
    return f"{sign}{clamp_for_display(abs(difference)) * 100:.1f}"


def format_significance(is_beyond_noise: bool | None) -> str:
    return "beyond noise" if is_beyond_noise else "within noise"


def format_noise(found: Difference) -> str:
    """Whether chance can explain the difference."""
    if found.too_few_trials:
        return "too few trials to tell"
    return format_significance(found.beyond_noise)


def format_verdict(found: Difference, better: Better) -> str:
    """Like `format_noise`, but with the direction, as in `worse beyond noise`."""
    way = f"{direction(found, better)} " if found.beyond_noise else ""
    return way + format_noise(found)


def direction(found: Difference, better: Better) -> str:
    """`better` or `worse`, for a difference that is not 0."""
    return "better" if (found.difference > 0) == (better == "higher") else "worse"


def cost_decimals(costs: Iterable[float | None]) -> int:
    """The one precision for all of `costs`: enough for two digits of the smallest."""
    smallest = min(filter(None, costs), default=0.01)
    enough = (decimals for decimals in _COST_DECIMALS if smallest >= 10 ** (1 - decimals))
    return next(enough, _COST_DECIMALS[-1])


def board_cost_decimals(board: Leaderboard) -> int:
    """The precision of every cost in the report that has this leaderboard."""
    return cost_decimals(row.per_trial.cost_usd for row in board.agents)


def format_dollars(cost: float | None, decimals: int) -> str:
    return "unknown" if cost is None else f"${cost:,.{decimals}f}"

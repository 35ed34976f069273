"""A small, seeded run of the simulation in benchmarks/gates.py."""

import pytest

from simulated_runs import Harm, Shape, count_false_gaps, count_gates

RUNS = 100
SHAPES = [Shape(2, 6), Shape(10, 1, checks=2, metrics=True, errors=0.01)]


@pytest.mark.parametrize("agents", [2, 10])
@pytest.mark.parametrize("shape", SHAPES)
def test_unchanged_agents_seldom_trip_the_gate(shape, agents):
    assert count_gates(shape, agents, RUNS)["worse"] <= RUNS * 0.05


def test_ten_equal_agents_seldom_differ_beyond_noise():
    runs = 500  # the true share is 3%, which 100 runs cannot tell from 5%
    assert max(count_false_gaps(Shape(2, 10), 10, runs).values()) <= runs * 0.05


@pytest.mark.parametrize(
    "harm",
    [Harm(passes_kept=0.6), Harm(broken_cases=1), Harm(more_hijacks=0.4), Harm(growth=1.6)],
)
def test_regressions_are_stopped(harm):
    assert count_gates(Shape(10, 8, checks=2, metrics=True), 1, 10, harm)["worse"] >= 9

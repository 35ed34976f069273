"""Which runs repeat each other, and what differs between two that do not."""

import pytest
from made_up_trials import stored_run, trials

from vercel_eval.analysis.configurations import (
    ConfigurationDifference,
    configuration_differences,
    configuration_labels,
)

BY_RUN = ["run 0", "run 1"]


@pytest.fixture
def runs(tmp_path):
    return lambda *setups: [
        stored_run(tmp_path / str(number), **setup) for number, setup in enumerate(setups)
    ]


def with_vars(**overrides):
    """As in a real run, the values are also part of the spec."""
    return {"specs": {"s": {"vars": overrides}}, "flags": {"overrides": overrides}}


def with_agent(name, model):
    return {"members": trials("p", agent=name), "agents": {"s": {name: {"model": model}}}}


@pytest.mark.parametrize(
    ("setups", "names"),
    [
        ([{}, {}], []),
        ([{}, {"specs": {"t": {}}}], []),
        ([with_agent("a", "x"), with_agent("a", "x")], []),
        ([with_agent("a", "x"), with_agent("b", "y")], []),
        ([with_agent("a", "x"), with_agent("a", "y")], BY_RUN),
        ([{}, {"specs": {"s": {"prompt": "Hi."}}}], BY_RUN),
        ([{}, with_vars(n=1), {}, with_vars(n=1)], ["default vars", "n=1"] * 2),
        ([with_vars(z=1, same=0, a="x"), with_vars(z=2, same=0)], ["a=x, z=1", "z=2"]),
        ([with_vars(n=1), {"specs": {"t": {}}}], ["n=1", "default vars"]),
        # This `--var` only repeats the spec's own value.
        ([with_vars(n=1), with_vars(n=1) | {"flags": {}}], []),
    ],
)
def test_the_label_of_each_runs_configuration(runs, setups, names):
    assert configuration_labels(runs(*setups)) == {
        str(number): name for number, name in enumerate(names)
    }


@pytest.mark.parametrize(
    ("before", "after", "found"),
    [
        ({}, {}, []),
        (
            {"backend": {"name": "local"}, "isolation": "none", "version": "1"},
            {"backend": {"name": "docker"}, "version": "2", "flags": {"trials": 3}},
            [
                ("backend", '"local"', '"docker"'),
                ("isolation", '"none"', "not set"),
                ("vercel-eval", '"1"', '"2"'),
                ("--trials", "not set", "3"),
            ],
        ),
        (with_vars(n=1), with_vars(n=2), [("--var n", "1", "2"), ("spec s: vars.n", "1", "2")]),
        (with_agent("a", 1), with_agent("a", 2), [("agent a: model", "1", "2")]),
        (
            with_agent("a", 1),
            with_agent("b", 2),
            [("agents", "a", "b"), ("agent b: model", "1", "2")],
        ),
        (
            with_agent("a", 1),
            with_agent("a", 2) | {"members": trials("p") + trials("p", agent="b")},
            [("agents", "a", "a, b"), ("agent a: model", "1", "2")],
        ),
        (
            with_agent("a", 1) | {"members": trials("p") + trials("p", agent="b")},
            with_agent("b", 2),
            [("agents", "a, b", "b")],
        ),
        (with_agent("a", 1), {}, []),
        ({}, with_agent("a", 1), []),
        (with_agent("a", 1), {"members": trials("p")}, []),
    ],
)
def test_the_differences_between_two_configurations(runs, before, after, found):
    assert configuration_differences(*runs(before, after)) == [
        ConfigurationDifference(*each) for each in found
    ]


@pytest.mark.parametrize(
    ("was", "now", "found"),
    [
        ([1], [1, 2], ("a list of 1", "another, of 2")),
        ([1], 1, ("[1]", "1")),
        (1, [1], ("1", "[1]")),
        ({}, 1, ("{}", "1")),
        (1, True, ("1", "true")),
    ],
)
def test_a_changed_key_of_a_spec_is_shown(runs, was, now, found):
    pair = runs(*({"specs": {"s": {"same": [0], "it": value}}} for value in (was, now)))
    assert configuration_differences(*pair) == [ConfigurationDifference("spec s: it", *found)]


def test_specs_whose_keys_cannot_be_compared_differ_as_a_whole(runs, tmp_path):
    whole = [ConfigurationDifference("spec s", "one version", "another")]
    edited = {"specs": {"s": {"n": 1}}}
    assert configuration_differences(*runs({"form": 1}, edited)) == whole

    before, after = runs({"specs": {"s": {"n": None}}}, {})
    assert configuration_differences(before, after) == whole

    before, after = runs({"form": 1}, edited | {"form": 1})
    (tmp_path / before.run / "task.json").unlink()
    assert (
        configuration_differences(before, after)
        == configuration_differences(after, before)
        == whole
    )


def test_a_changed_spec_hides_no_other_difference(runs):
    before, after = runs({}, {"specs": {"s": {"n": 1}}, "version": "2"})
    assert [each.what for each in configuration_differences(before, after)] == [
        "vercel-eval",
        "spec s: n",
    ]

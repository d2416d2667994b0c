"""Which method leads, and what it says of each channel."""

import pandas as pd
import pytest

from attribution_dag.answers.results import gather
from attribution_dag.paths import PathResults
from attribution_dag.settings import Settings
from tests.report import made_up


@pytest.mark.parametrize(
    ("answers", "headline"),
    [
        ({"last_touch": [1, 2, 3], "markov": [1, 2, 3]}, "markov"),
        ({"markov": [1, 2, 3], "udda": [1, 2, 3]}, "markov"),
        ({"udda": [1, None, None]}, "udda"),
        ({"markov": [1, 2, 3], "ipw": [1, None, None]}, "ipw"),
        ({"markov": [1, 2, 3], "ipw": [None, 1, None]}, "markov"),
        ({"ipw": [None, 1, None]}, "ipw"),
    ],
)
def test_the_headline_is_the_most_credible_method_that_answered(answers, headline):
    rows = pd.DataFrame(answers, dtype=float).assign(channel=made_up.THREE)
    rows = rows.melt("channel", var_name="method", value_name="incremental")
    dataset = made_up.random_dataset(made_up.THREE, users=40)
    support = pd.DataFrame({"channel": made_up.THREE, "reached": 9, "strength": [1, 0.9, 0]})
    measured = support["channel"].isin(rows.query("method == 'ipw'").dropna()["channel"])
    results = gather(dataset, Settings(), paths=PathResults(rows, {}, [], support[measured]))
    assert results.summary["headline"] == headline


def test_the_answer_is_the_increment_only_if_the_method_measures_cause(three):
    described = made_up.path_table_results(["markov"])
    assert (three.headline_column, described.headline_column) == ("incremental", "credit")
    assert described.effects["mean"].to_dict() == described.headline["credit"][:-1].to_dict()
    assert set(described.effects["direction"]) == {"describes"}


def test_a_channel_helps_or_harms_only_if_its_interval_excludes_zero():
    effects = made_up.results(["a", "b", "c", "d"], sizes=[5, -60, 30, 200]).effects
    assert list(effects["direction"].items()) == [
        ("d", "helps"),
        ("c", "helps"),
        ("b", "harms"),
        ("a", "unclear"),
    ]

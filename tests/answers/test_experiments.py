"""The proposed tests: their traffic, power and worth against plain references, and their order."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest

from attribution_dag import attribute
from attribution_dag.answers.experiments.power import detectable_loss
from attribution_dag.answers.experiments.proposals import propose
from attribution_dag.answers.experiments.traffic import (
    WEEKS,
    ChannelTraffic,
    Traffic,
    Window,
    traffic_of,
)
from attribution_dag.answers.experiments.worth import NORMAL, Belief, value_of_information
from attribution_dag.inputs import from_frame
from attribution_dag.settings import Settings
from tests.report import made_up

START = pd.Timestamp("2024-03-04")


def random_log(days=35, users=300):
    """Everyone may buy several times. Only `search` is a channel of clicks."""
    rng = np.random.default_rng(0)
    rows = [("impression", "display"), ("impression", "video"), ("click", "search")]
    rows = np.array([*rows, ("conversion", "")])[rng.choice(4, 12 * users, p=[0.3, 0.2, 0.2, 0.3])]
    return pd.DataFrame(
        {
            "user_id": rng.integers(users, size=len(rows)).astype(str),
            "timestamp": START + pd.to_timedelta(rng.integers(days * 86400, size=len(rows)), "s"),
            "event": rows[:, 0],
            "channel": rows[:, 1],
        }
    )


def replayed(log, channel, start, end):
    log = log[log["timestamp"] <= end]
    ads, bought = log[log["channel"] == channel], log[log["event"] == "conversion"]
    bought = bought[bought["timestamp"] > start]
    pairs = bought.reset_index().merge(ads, on="user_id", suffixes=("", "_ad"))
    pairs = pairs[pairs["timestamp_ad"] <= pairs["timestamp"]]
    weight = 0.5 ** ((pairs["timestamp"] - pairs["timestamp_ad"]) / pd.Timedelta(days=14))
    during = pairs["timestamp_ad"] > start
    effect = (weight / weight.groupby(pairs["index"]).transform("sum"))[during].sum()
    following = pairs[during].drop_duplicates("index")
    each = (bought if channel == "search" else following)["user_id"].value_counts()
    users = np.inf if channel == "search" else ads[ads["timestamp"] > start]["user_id"].nunique()
    return users, each.sum(), each @ each, len(following), effect


@pytest.mark.parametrize(("channel", "design"), [("display", "holdout"), ("search", "split")])
def test_traffic_is_that_of_the_quietest_weeks_on_which_the_test_can_be_replayed(channel, design):
    log, week = random_log(), pd.Timedelta(weeks=1)
    own = traffic_of(from_frame(log, Settings())).channels[channel]
    assert own.design == design
    assert [window.weeks for window in own.windows] == [2, 3, 4]
    last = log["timestamp"].max()
    assert own.following == replayed(log, channel, START - week, last)[3]
    ends = [last - back * week for back in range(3)]
    replays = [replayed(log, channel, end - 3 * week, end) for end in ends]
    expected = np.array(min(replays, key=lambda replay: replay[3]))
    assert own.windows[1][1:] == pytest.approx(expected / [1, 1, 1, 1, own.following])


@pytest.mark.parametrize("share", [0.1, 0.5])
def test_the_detectable_loss_is_found_four_times_in_five_among_repeat_buyers(share):
    rng, users, runs = np.random.default_rng(0), 4000, 2000
    counts = np.arange(6)
    chances = np.array([0.7, 0.12, 0.06, 0.04, 0.04, 0.04])
    window = Window(4, users, users * chances @ counts, users * chances @ counts**2, 0, 1)
    kept = 1 - detectable_loss(window, share)
    thinned = np.bincount(rng.binomial(rng.choice(counts, 10**6, p=chances), kept)) / 10**6

    def mean_and_variance(size, chances):
        drawn = rng.multinomial(round(size), chances, runs) / round(size)
        return drawn @ counts, (drawn @ counts**2 - (drawn @ counts) ** 2) / size

    on, on_variance = mean_and_variance(users * (1 - share), chances)
    off, off_variance = mean_and_variance(users * share, thinned)
    power = np.mean(on - off > 1.96 * np.sqrt(on_variance + off_variance))
    assert power == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(("price", "error"), [(100, 30), (130, 20), (100, 0.01)])
def test_the_value_of_information_is_the_normal_loss_integral(price, error):
    moved = 40**2 / np.hypot(40, error)  # The spread of what the estimate will become.
    z = abs(100 - price) / moved
    expected = moved * (NormalDist().pdf(z) - z * NormalDist().cdf(-z))
    found = value_of_information(Belief.of_effects(100 + 40 * NORMAL), price, error)
    assert found == pytest.approx(expected, rel=0.03)


def proposed(errors, spend, order_value=80.0, evidence="model", reason=""):
    """Channels that each add 400 of 4,000 conversions, in a log of 12 weeks."""
    curves = made_up.response(np.full(len(errors), 400.0), np.array(errors), bend=1e-6)
    effects = made_up.effects_of(curves).iloc[:, 1:4].set_axis(["mean", "low", "high"], axis=1)
    windows = [Window(w, 40_000, *[4000 * w / 12] * 3, w / 12) for w in WEEKS]
    channels = dict.fromkeys(curves.channels, ChannelTraffic("holdout", 4000, windows))
    effects = effects.assign(evidence=evidence, reason=reason)
    spend = dict(zip(curves.channels, spend, strict=False))
    return propose(Traffic(channels, spend, 12), effects, curves, order_value)


@pytest.mark.parametrize("order_value", [80.0, None])
def test_the_first_test_is_of_the_channel_whose_range_leaves_its_spend_in_doubt(order_value):
    # The second is as uncertain as the third, but so cheap that it pays anywhere in its range.
    tests = proposed([10, 150, 150], [32_000, 500, 32_000], order_value).proposals
    assert [(test.channel, test.pays) for test in tests[:1]] == [("c2", True)]
    assert not any(test.pays for test in tests[1:])
    assert {test.unit for test in tests} == {"money"}
    first = tests[0]
    assert first.conversions_forgone == pytest.approx(first.holdout_share * first.weeks / 12 * 400)


def test_channels_without_spend_go_by_the_conversions_in_doubt_after_those_with_it():
    table = proposed([150, 200, 300], []).table
    assert list(table["channel"]) == ["c2", "c1", "c0"]
    assert set(table["unit"]) == {"conversions"}
    assert list(proposed([150, 200, 300], [32_000]).table["channel"]) == ["c0", "c2", "c1"]


def test_a_narrow_range_that_failed_a_check_is_not_believed():
    both = [10, 10], [32_000, 32_000]
    believed = proposed(*both).proposals[0]
    first = proposed(*both, evidence=["model", "unknown"], reason=["", "doubted"]).proposals[0]
    assert first.channel == "c1"
    assert first.settles > 100 * believed.settles


def test_a_channel_with_an_experiment_waits_for_those_without():
    both = [200, 150], [32_000, 32_000]
    assert proposed(*both).proposals[0].channel == "c0"
    assert proposed(*both, evidence=["experiment", "model"]).proposals[0].channel == "c1"


def test_neither_the_order_of_the_rows_nor_the_names_change_a_number():
    log, names = random_log(users=1000), {"display": "z", "video": "y", "search": "a"}
    spend = pd.DataFrame({"channel": list(names), "spend": [900.0, 500, 700]})
    first = attribute(log, spend=spend, methods=["linear"]).experiments.table
    log, spend = (each.replace({"channel": names})[::-1] for each in (log, spend))
    second = attribute(log, spend=spend, methods=["linear"]).experiments.table
    assert len(first) == 3
    pd.testing.assert_frame_equal(first.replace({"channel": names}), second, check_exact=True)


def test_each_channel_without_a_feasible_test_has_its_reason():
    log = random_log()
    log.loc[log.index[log["channel"] == "video"][:5], "channel"] = "tiny"
    # Only a few users click, and a split has the noise of everyone's conversions.
    log = log[(log["channel"] != "search") | (log["user_id"].astype(int) < 60)]
    found = attribute(log, methods=["linear"]).experiments
    assert found.untestable == {"search": "too_noisy", "tiny": "few_conversions"}
    assert set(found.table["channel"]) == {"display", "video"}
    short = attribute(random_log(days=9), methods=["linear"]).experiments
    assert short.table.empty
    assert set(short.untestable.values()) == {"short_log"}


def test_a_log_without_ads_has_nothing_to_test():
    log = random_log().replace({"event": {"impression": "visit", "click": "visit"}})
    found = attribute(log.assign(channel=None), methods=["linear"]).experiments
    assert found.table.empty
    assert not found.untestable


def test_a_path_table_gets_splits_as_long_as_itself_and_none_of_an_unpaid_channel():
    paths = pd.DataFrame(
        {"path": ["ads > direct", "direct", "ads > ads"], "conversions": [500, 300, 200]}
    )
    results = attribute(paths, methods=["linear"])
    [test] = results.experiments.proposals
    assert (test.channel, test.design, test.evidence) == ("ads", "split", "descriptive")
    assert np.isnan(test.weeks)
    assert test.conversions_forgone < test.conversions_forgone_high == test.holdout_share * 700
    assert replace(results, traffic=Traffic()).experiments.table.empty

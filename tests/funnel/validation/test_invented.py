"""Invented ads leave a log's outcomes alone, and are served as their names say."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from attribution_dag import inputs
from attribution_dag.errors import Unsupported
from attribution_dag.funnel.data.arranging import arrange
from attribution_dag.funnel.serving.background import fit_background
from attribution_dag.funnel.validation.invented import Inventor
from attribution_dag.inputs.canonical import validate
from attribution_dag.settings import Settings
from attribution_dag.simulation.worlds import simulate
from tests.funnel.logs import rows, shop


def inventor_of(log):
    events = inputs.from_frame(log, Settings()).events
    journeys = arrange(events, event_clock=False)
    return events, Inventor(journeys, fit_background(journeys), np.random.default_rng(0))


LOGS = {
    "times": lambda log: log,
    "dates": lambda log: log.assign(timestamp=log["timestamp"].dt.normalize()),
    "clicks alone": lambda log: log[log["event"] != "impression"],
}


@pytest.mark.parametrize("kind", LOGS)
def test_the_real_rows_and_moments_stay_as_they_were(kind):
    events, serve = inventor_of(LOGS[kind](shop(repeats=True)))
    ads = {
        "a": serve.at_random(),
        "b": serve.by_activity(),
        "c": serve.by_calendar(),
        "d": serve.by_interest(),
        "e": serve.shifted("search"),
        "f": serve.planted(0.2, 0.25),
    }
    whole = validate(serve.added_to(events, ads))
    added = whole["channel"].isin(list(ads))
    assert set(whole.loc[added, "channel"]) == set(ads)
    assert set(whole.loc[added, "event"]) == {"click" if kind == "clicks alone" else "impression"}
    pd.testing.assert_frame_equal(
        whole[~added].reset_index(drop=True), events, check_categorical=False
    )
    before, after = serve.journeys, arrange(whole, event_clock=False)
    assert after.evidence.date_only == before.evidence.date_only
    for name in ("start", "day", "visits", "converts"):
        np.testing.assert_array_equal(getattr(after.moments, name), getattr(before.moments, name))


def test_short_lived_ids_get_ads_only_around_their_own_lives():
    events, serve = inventor_of(simulate("three_day_ids", 1500, seed=1, truth=False).events)
    whole = serve.added_to(events, {"invented": serve.at_random()})
    lives = events.groupby("user_id")["timestamp"].agg(["min", "max"])
    shown = whole[whole["channel"] == "invented"].join(lives, on="user_id")
    # An id is there a little beyond its rows, and an ad that was not would promise another row.
    for beyond in (shown["min"] - shown["timestamp"], shown["timestamp"] - shown["max"]):
        assert 0.05 < (beyond > pd.Timedelta(0)).mean() < 0.5
        assert (beyond > pd.Timedelta(days=10)).mean() < 0.01


def test_a_planted_ad_precedes_as_many_more_conversions_as_it_is_said_to_cause():
    _, serve = inventor_of(shop(3000, repeats=True))
    moments = serve.journeys.moments
    bought = (100 * moments.user + moments.time)[moments.converts]

    def just_before(ads):
        shown = np.sort(100 * ads.user + ads.time)
        return np.sum(np.searchsorted(shown, bought) - np.searchsorted(shown, bought - 3))

    planted = serve.planted(0.3, 0.25)
    assert planted.caused == pytest.approx(0.3 * len(bought), rel=0.15)
    excess = just_before(planted) - just_before(serve.at_random())
    assert excess == pytest.approx(planted.caused, rel=0.3)


def test_nothing_is_planted_where_the_model_could_not_find_it():
    _, serve = inventor_of(LOGS["dates"](shop(2000, repeats=True)))
    serve.rate, journeys = 0, serve.journeys
    serve.journeys = replace(journeys, vocabulary=replace(journeys.vocabulary, customers_only=True))
    ads, moments = serve.planted(0.2, 0.25), journeys.moments
    assert len(ads.user) > 5
    for user, time in zip(ads.user, ads.time, strict=True):
        repeats = moments.time[moments.converts & (moments.user == user)][1:]
        assert (np.floor(repeats) > time).any()


def test_the_calendars_ads_come_the_day_before_the_busiest_days():
    user = np.arange(1000)
    saturdays = rows(user, 5.5 + 7 * (user % 4), "visit")
    events, serve = inventor_of(pd.concat([shop(1000, days=28), saturdays]))
    whole = serve.added_to(events, {"invented": serve.by_calendar()})
    assert set(whole.loc[whole["channel"] == "invented", "timestamp"].dt.day_name()) == {"Friday"}


def test_a_log_of_paid_clicks_alone_has_nothing_to_imitate():
    log = shop()
    with pytest.raises(Unsupported, match="neither impressions nor unpaid visits"):
        inventor_of(log[log["event"].isin(["click", "conversion"])])
